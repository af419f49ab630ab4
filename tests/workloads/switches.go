// Works where Go's runtime has switched stacks or has faked a call. It ends at the first input.
package main

/*
extern void calledBack(void);

static __attribute__((noinline, unused)) void spin_in_c(int rounds) {
	for (volatile int i = 0; i < rounds; i++) {
	}
}

static __attribute__((noinline, unused)) void call_back(int times) {
	while (times--) {
		calledBack();
	}
}
*/
import "C"

import (
	"os"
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
func grow() { sink += descend(50) }

//go:noinline
func callC() { C.spin_in_c(1000000) }

// It moves the goroutine's stack while C waits for it.
//
//export calledBack
func calledBack() {
	sink += descend(50)
	spin()
}

//go:noinline
func callBack() { C.call_back(1) }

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

func main() {
	go func() {
		os.Stdin.Read(make([]byte, 1))
		os.Exit(0)
	}()
	done := make(chan bool)
	for {
		for _, part := range []func(){grow, callC, callBack, fault} {
			// Each time in a new goroutine, whose stack is small.
			for end := time.Now().Add(20 * time.Millisecond); time.Now().Before(end); <-done {
				go run(part, done)
			}
		}
	}
}
