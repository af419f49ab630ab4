<?php
// Usage: shop.php SECONDS PART... Each part spends that much CPU time under known callers.
// Under FPM, the query string holds the arguments, with commas between them.

namespace App;

function cpu_time() {
    // An embedding program's threads each have a clock.
    if (function_exists('thread_time')) return thread_time();
    $used = getrusage();
    return $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec'] + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) / 1e6;
}

function burn() {
    for ($x = 0, $end = cpu_time() + SECONDS; cpu_time() < $end;) {
        for ($i = 0; $i < 20000; $i++) $x = ($x * 3 + $i) % 1009; // The time is spent on this line.
    }
    return $x;
}

function wait_for_input() {
    do {
        for ($i = 0; $i < 50000; $i++);
        [$read, $none] = [[STDIN], null];
    } while (!stream_select($read, $none, $none, 0, 2000));
    fgets(STDIN);
}

// It waits in an autoloader, so that the frame zend_lookup_class_ex marks its stacks even while they are native.
function gate() {
    spl_autoload_register('App\wait_for_input');
    class_exists('Gate');
}

trait Greeting {
    function greet() { burn(); }
}

class Shop {
    use Greeting;

    static function open() { (new self)->pay(); }

    function pay() {
        $inner = function () { burn(); };
        $inner(); // The tests look for this line.
    }

    function __call($name, $arguments) { burn(); }
}

class Receipt {
    function __destruct() { burn(); }
}

function methods() {
    Shop::open();
    (new Shop)->greet();
    (new Shop)->missing();
    (new class { function visit() { burn(); } })->visit();
    new Receipt;
}

function called_back() { return burn() * 0; }

function callbacks() {
    array_map('App\called_back', [1]);
    (new \ArrayObject([2, 1]))->uasort('App\called_back');
    stream_set_read_buffer($zeros = fopen('/dev/zero', 'r'), 0);
    for ($end = cpu_time() + SECONDS; cpu_time() < $end;) fread($zeros, 1 << 20);
}

function produce() { yield burn(); }
function relay() { yield from produce(); }
function supply() { yield from relay(); }

function generators() {
    foreach (produce() as $_);
    foreach (supply() as $_);
}

function in_fiber() {
    \Fiber::suspend();
    array_map('App\called_back', [1]);
}

function fibers() {
    $fiber = new \Fiber('App\in_fiber');
    $fiber->start();
    $fiber->resume();
}

function 计算() { burn(); }
function names() { 计算(); }

// The code of each colour is freed, and that of the other takes its place.
function run_new($colour) {
    file_put_contents("$colour.php", '<?php for ($i = 0; $i < 9000; $i++); (function () { for ($i = 0; $i < 9000; $i++); })();');
    for ($end = cpu_time() + SECONDS / 20; cpu_time() < $end;) include "./$colour.php";
}
function as_red() { run_new('red'); }
function as_tan() { run_new('tan'); }

function reuse() {
    for ($round = 0; $round < 20; $round++) {
        as_red();
        as_tan();
    }
    eval('App\burn();');
}

// Each request defines only one of these, so without opcache both get the same addresses.
function define_and_call($colour) {
    eval("class Paint_$colour { static function mix_$colour() { App\\burn(); } }");
    ("Paint_$colour::mix_$colour")();
}
function red_request() { define_and_call('red'); }
function tan_request() { define_and_call('tan'); }

function descend($depth) { return $depth ? descend($depth - 1) + 1 : burn(); }
function deep() { descend(1100); }
function too_deep() { descend(3000); }

function nap() { usleep(3000); }
function naps() { array_map('App\nap', range(1, 200)); }

function forgotten() {
    echo "\n";
    fgets(STDIN);
}
function asleep() { array_map('App\forgotten', [1]); }

$arguments = isset($_SERVER['QUERY_STRING']) ? explode(',', $_SERVER['QUERY_STRING']) : array_slice($argv, 1);
define('App\SECONDS', (float) array_shift($arguments));
foreach ($arguments as $part) ("App\\$part")();
