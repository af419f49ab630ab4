// Works where Go's runtime has switched stacks or has faked a call. The argument is the CPU time, such as 2s.
package main

/*
extern void calledBack(void);

static __attribute__((noinline, unused)) void spin_in_c(int rounds) {
	for (volatile int i = 0; i < rounds; i++) {
	}
}

static __attribute__((noinline, unused)) void call_back_and_spin(int rounds) {
	calledBack();
	spin_in_c(rounds);
	__asm__ volatile("");
}
*/
import "C"

import (
	"os"
	"syscall"
	"time"
)

var sink int

//go:noinline
func spin() {
	for i := 0; i < 2000000; i++ {
		sink += i
	}
}

//go:noinline
func descend(depth int) int {
	var pad [40]int
	pad[depth%40] = depth
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + pad[3]
}

//go:noinline
func grow() { sink += descend(300) }

//go:noinline
func callC() { C.spin_in_c(1000000) }

// It moves the goroutine's stack while C waits for it.
//
//export calledBack
func calledBack() {
	sink += descend(100)
	spin()
}

//go:noinline
func callBack() { C.call_back_and_spin(1000000) }

//go:noinline
func load(pointer *int) int { return *pointer }

//go:noinline
func recovering() {
	recover()
	spin()
}

//go:noinline
func fault() {
	defer recovering()
	sink += load(nil)
}

//go:noinline
func run(part func(), done chan bool) {
	part()
	done <- true
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	length, err := time.ParseDuration(os.Args[1])
	if err != nil {
		panic(err)
	}
	done := make(chan bool)
	for cpuTime() < length {
		for _, part := range []func(){grow, callC, callBack, fault} {
			// Each time in a new goroutine, whose stack is small.
			for end := cpuTime() + 20*time.Millisecond; cpuTime() < end; <-done {
				go run(part, done)
			}
		}
	}
}
