// Shop SECONDS PART...: waits for a line, runs each part for that much CPU time, creates the file `done`, and waits again.
// It repeats the parts until a round has begun without the file `again`.
using System;
using System.Collections;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Acme;

public static unsafe class Native {
    const int ThreadCpuClock = 3;

    [DllImport("libc")] static extern int clock_gettime(int clock, long* time);
    [DllImport("./libcallback.so")] static extern void call_back(delegate* unmanaged<void> function);
    [DllImport("./libcallback.so")] static extern void read_zeros();

    public static double CpuTime() {
        var time = stackalloc long[2];
        clock_gettime(ThreadCpuClock, time);
        return time[0] + time[1] / 1e9;
    }

    [UnmanagedCallersOnly] static void CalledBack() => Shop.Burn();
    [MethodImpl(NoInlining)] public static void CallBack() => call_back(&CalledBack);
    [MethodImpl(NoInlining)] public static void ReadZeros() => read_zeros();

    /// Its frame has no fixed size.
    [MethodImpl(NoInlining)]
    public static void Allocate(int bytes) {
        var buffer = stackalloc byte[bytes];
        Shop.Burn();
        Shop.Sink += buffer[bytes - 1];
    }
}

public class Cart<TItem> {
    public class Line {
        [MethodImpl(NoInlining)]
        public static void Price<TMoney>(List<TItem> items, ref TMoney total) {
            Shop.Burn();
            Shop.Sink++;
        }
    }
}

interface IShape { long Area(long x); }
class Square : IShape { [MethodImpl(NoInlining | AggressiveOptimization)] public long Area(long x) => long.MaxValue / (x + 1); }
class Strip : IShape { [MethodImpl(NoInlining | AggressiveOptimization)] public long Area(long x) => long.MaxValue / Shop.Twice(x + 1); }

/// Whoever enumerates it must dispose of it in an exception handler.
class Failing : IEnumerable<string>, IEnumerator<string> {
    public string Current => "";
    object IEnumerator.Current => Current;
    public IEnumerator<string> GetEnumerator() => this;
    IEnumerator IEnumerable.GetEnumerator() => this;
    public bool MoveNext() => throw new InvalidOperationException();
    public void Reset() {}
    public void Dispose() => Shop.Repeat(Shop.Burn);
}

public static class Shop {
    public static long Sink;
    static double seconds;

    /// Repeats the work on this thread for the time of one part. Optimised code would inline some of the work.
    [MethodImpl(NoInlining | NoOptimization)]
    public static void Repeat(Action work) {
        for (double end = Native.CpuTime() + seconds; Native.CpuTime() < end;) work();
    }

    [MethodImpl(NoInlining)]
    public static void Burn() {
        for (long i = 0; i < 100_000; i++) Sink = Sink * 3 + i;
    }

    [MethodImpl(NoInlining)]
    static void Pay(int cents) {
        for (int i = 0; i < cents; i++) Sink++;
        Burn(); // The tests look for this line.
        Sink++;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Pay(string[] coupons) {
        Sink++;
        Burn(); // This line is optimised.
        Sink++;
    }

    static void Methods() {
        Repeat(() => Pay(1));
        Repeat(() => Pay(new string[0]));
        Repeat(() => Native.Allocate(4000));
    }

    static void Generics() {
        long total = 0;
        Repeat(() => Cart<string>.Line.Price(null, ref total));
    }

    /// The framework's code is ReadyToRun until it has been called often. The runtime says where in it the call is.
    static void Framework() {
        new List<string> { "" }.ForEach(_ => {
            File.WriteAllText("offset", new StackFrame(1).GetILOffset().ToString());
            Repeat(Burn);
        });
    }

    static async Task Checkout(int items) {
        await Task.Yield();
        Repeat(Burn); // This line follows an await.
    }

    static async Task Checkout(string basket) => await Task.Yield();

    static void Async() => Task.WaitAll(Checkout(1), Checkout("none"));

    static void Natives() {
        Repeat(Native.CallBack);
        Repeat(Native.ReadZeros);
    }

    [MethodImpl(NoInlining)]
    static void Descend(int depth) {
        if (depth > 0) Descend(depth - 1);
        else Repeat(Burn);
        Sink++;
    }

    static void Deep() => Descend(1100);

    [MethodImpl(NoInlining | AggressiveOptimization)]
    public static long Twice(long x) => 2 * x;

    /// Most of its time goes to prologues, epilogues, methods without a frame pointer, and the stubs of interface calls.
    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Dispatch(IShape[] shapes) {
        for (int i = 0; i < 100_000; i++) Sink += shapes[i & 1].Area(i);
    }

    /// Some CPUs spend only a fifth of this in the shapes' methods, so it takes the time of five parts.
    static void Calls() {
        IShape[] shapes = [new Square(), new Strip()];
        for (int i = 0; i < 5; i++) Repeat(() => Dispatch(shapes));
    }

    [MethodImpl(NoInlining)]
    static void Refund() {
        try {
            throw new InvalidOperationException();
        } catch (InvalidOperationException) {
            Burn();
        }
    }

    static void Exceptions() => Repeat(Refund);

    /// The handlers in the framework's ReadyToRun code start at any byte, so this tries several.
    static void Handlers() {
        Action<Failing>[] readers = [it => new List<string>(it), it => string.Concat(it), it => it.Count(), it => it.First()];
        foreach (var read in readers) {
            try {
                read(new Failing());
            } catch (InvalidOperationException) {
                Sink++;
            }
        }
    }

    [MethodImpl(NoInlining)] static void AsRed(Action code) { for (int i = 0; i < 20; i++) code(); }
    [MethodImpl(NoInlining)] static void AsTan(Action code) { for (int i = 0; i < 20; i++) code(); }

    /// Methods of one shape take turns at the same addresses.
    static void Alternate(Func<string, Action> make) {
        Repeat(() => {
            Use("Red", make, AsRed);
            Collect();
            Use("Tan", make, AsTan);
            Collect();
        });
    }

    [MethodImpl(NoInlining)]
    static void Use(string colour, Func<string, Action> make, Action<Action> run) {
        var code = make(colour);
        for (double end = Native.CpuTime() + 0.02; Native.CpuTime() < end;) run(code);
    }

    static void Collect() {
        for (int i = 0; i < 5; i++) {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }

    /// The store keeps the call from being a tail call.
    static void CallBurn(ILGenerator code) {
        code.Emit(OpCodes.Call, typeof(Shop).GetMethod(nameof(Burn)));
        code.Emit(OpCodes.Ldc_I8, 1L);
        code.Emit(OpCodes.Stsfld, typeof(Shop).GetField(nameof(Sink)));
        code.Emit(OpCodes.Ret);
    }

    static Action Emit(string colour) {
        var method = new DynamicMethod("Emitted" + colour, null, null);
        CallBurn(method.GetILGenerator());
        return method.CreateDelegate<Action>();
    }

    static void Proxy() {
        var assembly = AssemblyBuilder.DefineDynamicAssembly(new("Proxies"), AssemblyBuilderAccess.Run);
        var type = assembly.DefineDynamicModule("Proxies").DefineType("Acme.Proxy", TypeAttributes.Public);
        CallBurn(type.DefineMethod("Forward", MethodAttributes.Public | MethodAttributes.Static).GetILGenerator());
        Repeat(type.CreateType().GetMethod("Forward").CreateDelegate<Action>());
    }

    static Action Load(string colour) {
        var context = new AssemblyLoadContext(null, isCollectible: true);
        var assembly = context.LoadFromStream(new MemoryStream(File.ReadAllBytes(colour + "/Plugin.dll")));
        var code = assembly.GetType("Acme.Plugin").GetMethod("Run" + colour).CreateDelegate<Action>();
        context.Unload();
        return code;
    }

    static void Dynamic() => Alternate(Emit);

    static void Unload() => Alternate(Load);

    [MethodImpl(NoInlining)] static void Nap() => Thread.Sleep(20);

    static void Naps() {
        for (int i = 0; i < 20; i++) Nap();
    }

    [MethodImpl(NoInlining)] static void Hibernate() => Thread.Sleep(Timeout.Infinite);

    static void Main(string[] arguments) {
        seconds = double.Parse(arguments[0]);
        var parts = new Dictionary<string, Action> {
            ["methods"] = Methods, ["generics"] = Generics, ["framework"] = Framework, ["async"] = Async,
            ["natives"] = Natives, ["deep"] = Deep, ["calls"] = Calls, ["exceptions"] = Exceptions,
            ["dynamic"] = Dynamic, ["unload"] = Unload, ["proxy"] = Proxy, ["naps"] = Naps,
            ["handlers"] = Handlers,
        };
        new Thread(Hibernate) { IsBackground = true }.Start();
        Console.WriteLine("ready");
        Console.ReadLine();
        for (bool again = true; again;) {
            again = File.Exists("again");
            foreach (var part in arguments[1..]) parts[part]();
        }
        File.WriteAllText("done", "");
        Console.ReadLine();
    }
}
