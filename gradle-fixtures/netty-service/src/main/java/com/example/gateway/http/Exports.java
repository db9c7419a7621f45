package com.example.gateway.http;

import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;

/** Exports pages of a large table of stock through a direct buffer. */
final class Exports {
    private static final int PRODUCTS = 500_000;
    private static final int PAGE = 1_000;
    private static final Map<String, Integer> STOCK = new HashMap<>();

    static {
        for (int i = 0; i < PRODUCTS; i++) {
            STOCK.put("product " + i, i);
        }
    }

    private Exports() {}

    static String exportPage() {
        int bytes = encode();
        releaseBuffers();
        return "exported " + bytes;
    }

    private static int encode() {
        ByteBuffer page = ByteBuffer.allocateDirect(PAGE * Integer.BYTES);
        for (int i = 0; i < PAGE; i++) {
            page.putInt(STOCK.get("product " + i));
        }
        return page.position();
    }

    /** The planted fault: a full collection, to free one direct buffer. */
    private static void releaseBuffers() {
        System.gc();
    }
}
