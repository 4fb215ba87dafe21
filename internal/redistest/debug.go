package redistest

import (
	"os/exec"
	"strings"
	"sync"
)

// DebugArgs returns the server arguments that allow DEBUG, followed by args.
func DebugArgs(args ...string) []string {
	if debugIsOpen() {
		return args
	}
	return append([]string{"--enable-debug-command", "yes"}, args...)
}

// debugIsOpen is true of Redis 6, which refuses the setting.
var debugIsOpen = sync.OnceValue(func() bool {
	binary, _ := Binary()
	version, _ := exec.Command(binary, "--version").Output()
	return strings.Contains(string(version), " v=6.")
})
