package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/heatsink/heatsink/internal/atomicfile"
)

// samePath reports whether both name one file, which need not exist.
func samePath(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(infoA, infoB)
	}
	return a != filepath.Dir(a) && filepath.Base(a) == filepath.Base(b) && samePath(filepath.Dir(a), filepath.Dir(b))
}

// checkNew returns an error unless a file can be made there without replacing one.
func checkNew(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and a backup never replaces a file", path)
	}
	return atomicfile.Check(path)
}
