package deployment

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/wire"
)

// connectionCommands are what this package itself sends to a data node.
const connectionCommands = "select info time cluster|slots"

// deniedCommand leaves out Redis 6.2's "'client' command or its subcommand", which would grant too much.
var deniedCommand = regexp.MustCompile(`run the '([a-z|-]+)' command$`)

// denials remembers what the user's ACL has refused.
type denials struct {
	mu           sync.Mutex
	command, key bool
	// named adds the commands of newer servers, for which an older one would reject a rule.
	named []string
}

func (d *denials) note(err error) {
	if !wire.HasCode(err, "NOPERM") {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if wire.KeyDenied(err) {
		d.key = true
		return
	}
	d.command = true
	if match := deniedCommand.FindStringSubmatch(err.Error()); match != nil && !slices.Contains(d.named, match[1]) {
		d.named = append(d.named, match[1])
	}
}

// ACL returns the command that lets the user run the commands, given with
// spaces between them, or "" if the user has been denied nothing.
func (d *Dialer) ACL(commands string) string {
	d.denials.mu.Lock()
	defer d.denials.mu.Unlock()
	if !d.denials.command && !d.denials.key {
		return ""
	}
	line := "ACL SETUSER " + keyname.Text(cmp.Or(d.Login.User, "default"))
	if d.denials.key {
		line += " ~*"
	}
	names := slices.Concat(strings.Fields(commands), strings.Fields(connectionCommands), d.denials.named)
	slices.Sort(names)
	return line + " +" + strings.Join(slices.Compact(names), " +")
}
