import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.net.URLConnection;
import java.nio.charset.StandardCharsets;

/** Runs {@link Tagged} with these arguments in a loader of its own, with async-profiler's classes in another package. */
public final class Shading extends ClassLoader {
    public static void main(String[] arguments) throws Exception {
        new Shading().loadClass(Tagged.class.getName()).getMethod("main", String[].class).invoke(null, (Object) arguments);
    }

    private Shading() {
        super(ClassLoader.getSystemClassLoader().getParent());
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
        try {
            String path = name.replace('.', '/').replace("two/profiler", "one/profiler") + ".class";
            URL place = ClassLoader.getSystemResource(path);
            if (place == null) {
                throw new ClassNotFoundException(name);
            }
            URLConnection file = place.openConnection();
            byte[] bytes = new byte[file.getContentLength()];
            try (InputStream input = file.getInputStream()) {
                new DataInputStream(input).readFully(bytes);
            }
            // The names are equally long, so nothing else in the class file changes.
            String text = new String(bytes, StandardCharsets.ISO_8859_1).replace("one/profiler", "two/profiler");
            return defineClass(name, text.getBytes(StandardCharsets.ISO_8859_1), 0, bytes.length);
        } catch (IOException error) {
            throw new ClassNotFoundException(name, error);
        }
    }
}
