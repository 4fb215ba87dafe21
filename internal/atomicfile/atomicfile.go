// Package atomicfile replaces files so that a reader never sees half of one.
package atomicfile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Check returns an error if Write would not be able to create the file. It leaves nothing behind.
func Check(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("cannot write %s: it is a folder", path)
	} else if err == nil && !info.Mode().IsRegular() {
		return nil
	}
	temp, _, err := createBeside(path)
	if err != nil {
		return err
	}
	return cmp.Or(temp.Close(), os.Remove(temp.Name()))
}

// Write gives the file the content that fill writes, or leaves it as it was. A
// new file gets mode. A device or a pipe is written to as it is.
func Write(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil {
		if mode = info.Mode(); !mode.IsRegular() {
			device, err := os.OpenFile(path, os.O_WRONLY, 0)
			if err != nil {
				return err
			}
			return cmp.Or(buffered(device, fill), device.Close())
		}
	}
	temp, target, err := createBeside(path)
	if err != nil {
		return err
	}
	if err = cmp.Or(buffered(temp, fill), temp.Chmod(mode), temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), target)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

func buffered(file *os.File, fill func(io.Writer) error) error {
	w := bufio.NewWriter(file)
	return cmp.Or(fill(w), w.Flush())
}

func createBeside(path string) (temp *os.File, target string, err error) {
	if target, err = filepath.EvalSymlinks(path); err != nil {
		target = path
	}
	temp, err = os.CreateTemp(filepath.Dir(target), "."+filepath.Base(target)+".*.tmp")
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("cannot write %s: %w", path, pathErr.Err)
	}
	return temp, target, err
}
