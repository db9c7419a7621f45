package com.example.shop.account;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** What each customer might buy next, behind a cache. */
final class Recommendations {
    private static final int CANDIDATES = 400;

    record Suggestion(String product, int score) {}

    /** An array compares by identity, so no two keys are equal. */
    private record Key(long customer, String[] interests) {}

    private final Map<Key, List<Suggestion>> cache = new ConcurrentHashMap<>();

    /** The planted leak: every call misses, and adds an entry. */
    List<Suggestion> forCustomer(long customer, String... interests) {
        Key key = new Key(customer, interests);
        List<Suggestion> ranked = cache.get(key);
        if (ranked == null) {
            ranked = new ArrayList<>();
            for (int i = 0; i < CANDIDATES; i++) {
                ranked.add(new Suggestion(interests[i % interests.length] + " no. " + i, CANDIDATES - i));
            }
            cache.put(key, ranked);
        }
        return ranked;
    }
}
