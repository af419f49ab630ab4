// For a profile-guided build: a call through an interface that nearly always has one type.
package main

type shape interface{ area(uint64) uint64 }

type square struct{ side uint64 }

type circle struct{}

func (s square) area(x uint64) uint64 { return x*s.side/(x|1) + x/(s.side|1) }

func (circle) area(x uint64) uint64 { return x }

var shapes, sum = []shape{square{3}, circle{}}, uint64(1)

//go:noinline
func measure(it shape, turns uint64) {
	for i := uint64(0); i < turns; i++ {
		sum += it.area(sum + i)
	}
}

func main() {
	measure(shapes[0], 1e8)
	measure(shapes[1], 10)
}
