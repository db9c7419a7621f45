package workers;

import static org.junit.Assert.assertEquals;

import java.math.BigInteger;
import java.util.stream.IntStream;
import org.junit.Test;

/** Keeps one worker busy in {@code countsPrimes}. */
public final class PrimesTest {
    @Test
    public void countsPrimes() {
        assertEquals(9_592, IntStream.range(0, 100_000).filter(n -> BigInteger.valueOf(n).isProbablePrime(40)).count());
    }
}
