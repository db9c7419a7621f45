import java.util.Collections;
import java.util.Map;
import java.util.NoSuchElementException;

/**
 * Renders nested widgets, with settings from layers that each throw to say that they lack one.
 *
 * <p>Usage: {@code java LayeredConfig SECONDS}.
 */
public final class LayeredConfig {
    private final Map<String, String> values;
    private final LayeredConfig parent;

    static volatile Object escaped;

    private LayeredConfig(String key, String value, LayeredConfig parent) {
        values = Collections.singletonMap(key, value);
        this.parent = parent;
    }

    public static void main(String[] args) throws InterruptedException {
        LayeredConfig config = new LayeredConfig("colour", "green", null);
        for (String layer : new String[] {"site", "team", "user"}) config = new LayeredConfig(layer, "on", config);
        System.out.println("READY");
        long end = System.currentTimeMillis() + Long.parseLong(args[0]) * 1000;
        while (System.currentTimeMillis() < end) {
            StringBuilder page = new StringBuilder();
            for (int panel = 0; panel < 200; panel++) renderWidget(page, config, 30);
            escaped = page.toString();
            Thread.sleep(25);
        }
    }

    private static void renderWidget(StringBuilder page, LayeredConfig config, int children) {
        page.append("<div class=").append(config.resolve("colour")).append('>');
        if (children > 0) renderWidget(page, config, children - 1);
        page.append("</div>");
    }

    /** The planted fault, with {@link #require}: a miss is the usual case. */
    private String resolve(String key) {
        try {
            return require(key);
        } catch (MissingSetting missing) {
            return parent.resolve(key);
        }
    }

    private String require(String key) {
        String value = values.get(key);
        if (value == null) throw new MissingSetting(key);
        return value;
    }

    private static final class MissingSetting extends NoSuchElementException {
        private static final long serialVersionUID = 1;

        MissingSetting(String key) { super(key); }
    }
}
