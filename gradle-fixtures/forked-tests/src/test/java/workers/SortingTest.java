package workers;

import static org.junit.Assert.assertEquals;

import java.util.Arrays;
import org.junit.Test;

/** Keeps another worker busy in {@code sortsNumbers}. */
public final class SortingTest {
    private static final int COUNT = 1 << 22;

    @Test
    public void sortsNumbers() {
        int[] numbers = new int[COUNT];
        // An odd multiplier permutes the numbers below a power of two.
        Arrays.setAll(numbers, i -> i * 0x9E3779B1 & COUNT - 1);
        Arrays.sort(numbers);
        assertEquals(COUNT / 2, numbers[COUNT / 2]);
    }
}
