package main

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var cross = flag.Bool("cross", os.Getenv("CI") != "", "build for other systems, which takes a minute on a cold cache")

func TestCrossBuildsWithoutCgo(t *testing.T) {
	if !*cross {
		t.Skip("needs -cross, or CI to be set")
	}
	for _, target := range []string{"darwin/arm64", "windows/amd64", "linux/arm64"} {
		system, processor, _ := strings.Cut(target, "/")
		build := exec.Command("go", "build", "../...")
		build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+processor)
		output, err := build.CombinedOutput()
		assert.NoError(t, err, "%s: %s", target, output)
	}
}
