package shop;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** Finds products by name, whatever their case and punctuation. */
final class ProductSearch {
    private static final int PRODUCTS = 6_000;

    private final List<String> names = new ArrayList<>();

    ProductSearch() {
        for (int i = 0; i < PRODUCTS; i++) {
            names.add("Earl Grey (loose-leaf), No. " + i + " / 250 g");
        }
    }

    int countMatches(String query) {
        String wanted = normalize(query);
        int matches = 0;
        for (String name : names) {
            if (normalize(name).contains(wanted)) {
                matches++;
            }
        }
        return matches;
    }

    /** The planted fault: two patterns are compiled and run for every product, in every search. */
    private static String normalize(String name) {
        return name.toLowerCase(Locale.ROOT).replaceAll("[^a-z0-9]", " ").replaceAll("\\s+", " ");
    }
}
