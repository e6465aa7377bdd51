// Goroutines that grow their stacks, are preempted by signals, and recover from a fault.
package main

import (
	"fmt"
	"runtime"
)

func depth(n int) int {
	if n == 0 {
		return 0
	}
	return depth(n-1) + 1
}

func fault() (message any) {
	defer func() { message = recover() }()
	var pointer *int
	return *pointer
}

func main() {
	go func() {
		for {
		}
	}()
	results := make(chan int)
	for i := 0; i < 50; i++ {
		go func(n int) { results <- depth(200*n) + len(make([]byte, 1<<16+n)) }(i)
	}
	sum := 0
	for i := 0; i < 50; i++ {
		sum += <-results
	}
	runtime.GC()
	fmt.Println(sum, fault())
}
