package com.shop;

import java.io.DataInputStream;
import java.io.InputStream;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.invoke.MutableCallSite;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

/** Shop SECONDS PART...: waits for a line, runs each part for that much CPU time, creates the file `done`, and waits again. */
public class Shop {
    static final MutableCallSite SITE = new MutableCallSite(MethodHandles.constant(long.class, 0L));
    static final MethodHandle CONSTANT = SITE.dynamicInvoker();
    static long nanoseconds, sink;
    static java.util.List<Loader> kept;

    static native void callBack();

    static native void readZeros();

    /** Repeats the work on this thread for the time of one part. */
    static void repeat(Runnable work) {
        for (long end = cpuTime() + nanoseconds; cpuTime() < end; ) work.run();
    }

    static long cpuTime() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    static void burn() {
        for (long i = 0; i < 100_000; i++) sink = sink * 3 + i;
    }

    static void pay(int cents) {
        burn(); // The tests look for this line.
    }

    static void pay(String[] coupons) {
        burn();
    }

    static void methods() {
        repeat(() -> pay(1));
        repeat(() -> pay(new String[0]));
    }

    static void calledBack() {
        burn();
    }

    static void natives() {
        repeat(Shop::callBack);
        repeat(Shop::readZeros);
    }

    static void copy() {
        byte[] from = new byte[1 << 16], to = new byte[1 << 16];
        repeat(() -> {
            for (int i = 0; i < 1000; i++) System.arraycopy(from, 0, to, i % 2, from.length - 1);
        });
    }

    static void descend(int depth) {
        if (depth > 0) descend(depth - 1);
        else repeat(Shop::burn);
    }

    static void deep() {
        descend(1100);
    }

    /** Most of its time goes to prologues, epilogues and the stubs of interface calls. */
    static void calls() {
        LongUnaryOperator[] steps = {new Add(), new Flip(), new Twice()};
        repeat(() -> dispatch(steps));
    }

    static void dispatch(LongUnaryOperator[] steps) {
        for (int i = 0; i < 30_000; i++) sink = steps[i % 3].applyAsLong(sink);
    }

    static class Add implements LongUnaryOperator {
        public long applyAsLong(long value) { return value + 1; }
    }

    static class Flip implements LongUnaryOperator {
        public long applyAsLong(long value) { return ~value; }
    }

    static class Twice implements LongUnaryOperator {
        public long applyAsLong(long value) { return 2 * value; }
    }

    /** Each class is loaded from these bytes with another colour, so that it fits where the one before it was. */
    public static class CodeXyz implements Runnable {
        public static long sum;

        public void run() {
            for (int round = 0; round < 40; round++) inXyz();
        }

        static void inXyz() {
            for (long i = 0; i < 100_000; i++) sum = sum * 3 + i;
        }
    }

    static class Loader extends ClassLoader {
        Runnable load(String colour) {
            if (kept != null) kept.add(this);
            try (InputStream in = Shop.class.getResourceAsStream("Shop$CodeXyz.class")) {
                byte[] bytes = new byte[in.available()];
                new DataInputStream(in).readFully(bytes);
                bytes = new String(bytes, StandardCharsets.ISO_8859_1).replace("Xyz", colour).getBytes(StandardCharsets.ISO_8859_1);
                return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        }
    }

    static void asRed() {
        new Loader().load("Red").run();
    }

    static void asTan() {
        new Loader().load("Tan").run();
    }

    static void unload() {
        for (int round = 0; round < 3; round++) {
            repeat(() -> {
                asRed();
                System.gc();
                asTan();
                System.gc();
            });
        }
        // These classes stay, so that their names can be read however late that is.
        kept = new java.util.ArrayList<>();
        repeat(Shop::asRed);
        repeat(Shop::asTan);
    }

    /** The compiler takes the call site's target for a constant, so changing that throws this method's code away. */
    static void relyOnConstant(boolean isLast) {
        try {
            sink += (long) CONSTANT.invokeExact();
        } catch (Throwable error) {
            throw new IllegalStateException(error);
        }
        outlive(isLast); // This frame is deoptimised.
    }

    static void outlive(boolean isLast) {
        if (!isLast) return;
        SITE.setTarget(MethodHandles.constant(long.class, sink));
        for (int round = 0; round < 100; round++) burn();
    }

    static void deoptimise() {
        repeat(() -> {
            for (int left = 20_000; left >= 0; left--) relyOnConstant(left == 0);
        });
    }

    /** After a yield, the JVM puts only the newest frames back on the stack. */
    static void park(int depth) {
        if (depth > 0) {
            park(depth - 1);
            return;
        }
        for (long round = 0; round < nanoseconds / 100_000; round++) {
            if (round % 20 == 0) Thread.yield();
            burn();
        }
    }

    static void nap() throws InterruptedException {
        for (int round = 0; round < 200; round++) Thread.sleep(3);
    }

    static void virtual() throws Exception {
        for (int round = 0; round < 2; round++) {
            Runnable task = () -> park(200);
            ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
        }
    }

    public static void main(String[] arguments) throws Exception {
        nanoseconds = (long) (Double.parseDouble(arguments[0]) * 1e9);
        System.load(new java.io.File("libshop.so").getAbsolutePath());
        cpuTime();
        System.out.println();
        System.in.read();
        for (int index = 1; index < arguments.length; index++) Shop.class.getDeclaredMethod(arguments[index]).invoke(null);
        new java.io.File("done").createNewFile();
        System.in.read();
    }
}
