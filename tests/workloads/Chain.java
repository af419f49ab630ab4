import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

public class Chain {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static long sink;

    static void leaf() {
        for (int i = 0; i < 1_000_000; i++) sink = sink * 3 + i;
    }

    static void outer() {
        long end = THREADS.getCurrentThreadCpuTime() + 1_500_000_000L;
        while (THREADS.getCurrentThreadCpuTime() < end) leaf();
    }

    public static void main(String[] arguments) {
        outer();
    }
}
