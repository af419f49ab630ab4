// Prints what the Go runtime knows of its own code, one address to a line, with tabs between fields:
// a kind, the address's distance from the start of the image, and a name, file and line for each frame.
// A "call" holds every frame at a call site; a "leaf" holds only the innermost.
package main

import (
	"os"
	"runtime"
	"strconv"
	"strings"
)

var (
	out  []byte
	base uintptr
)

func imageStart(pc uintptr) uintptr {
	maps, _ := os.ReadFile("/proc/self/maps")
	starts := map[string]uint64{}
	for _, line := range strings.Split(string(maps), "\n") {
		fields := strings.Fields(line)
		from, to, _ := strings.Cut(fields[0], "-")
		start, _ := strconv.ParseUint(from, 16, 64)
		end, _ := strconv.ParseUint(to, 16, 64)
		inode := fields[4]
		if starts[inode] == 0 {
			starts[inode] = start
		}
		if uint64(pc) < end {
			return uintptr(starts[inode])
		}
	}
	panic("no mapping")
}

func record(kind string, pc uintptr, frames ...runtime.Frame) {
	out = append(out, kind+"\t"+strconv.Itoa(int(pc-base))...)
	for _, frame := range frames {
		out = append(out, "\t"+frame.Function+"\t"+frame.File+"\t"+strconv.Itoa(frame.Line)...)
	}
	out = append(out, '\n')
}

//go:noinline
func callSite() {
	pcs := make([]uintptr, 16)
	var frames []runtime.Frame
	for callers := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)]); ; {
		frame, _ := callers.Next()
		frames = append(frames, frame)
		if frame.Func != nil {
			break
		}
	}
	record("call", pcs[0]-1, frames...)
}

func inner()  { callSite() }
func middle() { inner() }

//go:noinline
func outer() {
	middle()
	inner()
	callSite()
}

func main() {
	pc, _, _, _ := runtime.Caller(0)
	base = imageStart(pc)
	outer()
	for at := base; at < pc+1<<16; at += 53 {
		// The runtime takes the first name in its table for a missing one.
		if function := runtime.FuncForPC(at); function.Name() != "" {
			if file, line := function.FileLine(at); line > 0 {
				record("leaf", at, runtime.Frame{Function: function.Name(), File: file, Line: line})
			}
		}
	}
	os.Stdout.Write(out)
}
