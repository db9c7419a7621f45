import java.util.HashMap;
import java.util.Map;

/**
 * Makes thumbnails with a new buffer for every tile, faster than ZGC can free them, so its threads stall.
 *
 * <p>Usage: {@code java -XX:+UseZGC -Xmx192m Thumbnails SECONDS}. The index fills most of the heap, but never grows.
 */
public final class Thumbnails {
    private static final int PHOTOS = 600_000;
    private static final Map<Integer, String> INDEX = new HashMap<>();

    static volatile Object escaped;

    public static void main(String[] args) {
        for (int id = 0; id < PHOTOS; id++) INDEX.put(id, "photo-" + id);
        Pacing.repeat("resizer", 1, 300, Thumbnails::resizeAlbum);
        Pacing.repeat("gallery", 2, 20, Thumbnails::listAlbum);
        Pacing.readyFor(args[0]);
    }

    private static void listAlbum() {
        StringBuilder page = new StringBuilder();
        for (int id = 0; id < 300; id++) page.append("<img src=").append(INDEX.get(id)).append('>');
        escaped = page.toString();
    }

    private static void resizeAlbum() {
        for (int photo = 0; photo < 24; photo++) escaped = resize(photo);
    }

    private static int[] resize(int photo) {
        int[] thumbnail = new int[64];
        for (int tile = 0; tile < thumbnail.length; tile++) thumbnail[tile] = decodeTile(photo, tile)[tile];
        return thumbnail;
    }

    /** The planted fault: one buffer would do for all tiles. */
    private static int[] decodeTile(int photo, int tile) {
        int[] pixels = new int[160 * 160];
        pixels[tile] = photo;
        escaped = pixels;
        return pixels;
    }
}
