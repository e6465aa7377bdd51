// Go ends by a system call of its own. With an argument it first runs that program, likewise.
package main

// #include <stdlib.h>
// __attribute__((noinline)) static void lose(void) {
//     for (int i = 0; i < 100; i++) { void *volatile block = malloc(111); block = 0; }
// }
import "C"

import (
	"os"
	"os/exec"
)

func main() {
	C.lose()
	if len(os.Args) > 1 {
		exec.Command(os.Args[1], os.Args[2:]...).Run()
	}
	os.Exit(3)
}
