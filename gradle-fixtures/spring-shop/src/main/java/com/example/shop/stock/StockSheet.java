package com.example.shop.stock;

import java.util.List;
import java.util.stream.IntStream;

/** A supplier's spreadsheet, in which most cells are text. */
final class StockSheet {
    private final List<String> rows;

    StockSheet(int size) {
        rows = IntStream.range(0, size).mapToObj(i -> "tea " + i + ",green,box,n/a,2").toList();
    }

    long totalUnits() {
        long total = 0;
        for (String row : rows) {
            total += unitsIn(row);
        }
        return total;
    }

    private static int unitsIn(String row) {
        int units = 0;
        for (String cell : row.split(",")) {
            units += quantityOrZero(cell);
        }
        return units;
    }

    /** The planted fault: an exception tells text from numbers. */
    private static int quantityOrZero(String cell) {
        try {
            return Integer.parseInt(cell);
        } catch (NumberFormatException text) {
            return 0;
        }
    }
}
