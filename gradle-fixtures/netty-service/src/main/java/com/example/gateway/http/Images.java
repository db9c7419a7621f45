package com.example.gateway.http;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;

/** Works on images in pooled direct buffers. */
final class Images {
    private static final int IMAGE_BYTES = 192 * 1024;
    private static final int STRIP_BYTES = 16 * 1024;

    private Images() {}

    static String describe(ByteBufAllocator allocator) {
        return "image " + (sharpen(allocator) + watermark(allocator));
    }

    private static int sharpen(ByteBufAllocator allocator) {
        ByteBuf strip = allocator.directBuffer(STRIP_BYTES);
        try {
            return strip.writeZero(STRIP_BYTES).readableBytes();
        } finally {
            strip.release();
        }
    }

    /** The planted leak: the buffer is never released, so the pool takes ever more chunks. */
    private static int watermark(ByteBufAllocator allocator) {
        ByteBuf overlay = allocator.directBuffer(IMAGE_BYTES);
        return overlay.writeZero(IMAGE_BYTES).readableBytes();
    }
}
