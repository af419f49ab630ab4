// Spends its time on its thread's own stack, where the runtime walks a goroutine's frames.
package main

import "runtime"

func main() {
	addresses := make([]uintptr, 16)
	for i := 0; i < 2e6; i++ {
		runtime.Callers(0, addresses)
	}
}
