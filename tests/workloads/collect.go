// Keeps the garbage collector busy, which marks on its threads' own stacks.
package main

import "runtime"

type node struct{ next *node }

func main() {
	var list *node
	for i := 0; i < 1e6; i++ {
		list = &node{list}
	}
	for i := 0; i < 30; i++ {
		runtime.GC()
	}
	runtime.KeepAlive(list)
}
