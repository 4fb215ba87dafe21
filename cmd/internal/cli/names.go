package cli

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// NameForm is how the arguments of a command spell their keys.
type NameForm struct{ base64 bool }

// Register adds --base64.
func (n *NameForm) Register(f *pflag.FlagSet) {
	f.BoolVar(&n.base64, "base64", false, "the key names are in base64, like a report's key_base64")
}

// Read returns the names, and whether they may be in the form in which they are printed.
func (n *NameForm) Read(args []string) (names []string, asPrinted bool, err error) {
	if !n.base64 {
		return args, true, nil
	}
	for i, arg := range args {
		name, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(arg, "'")) // as a CSV report may guard it
		if err != nil {
			return nil, false, fmt.Errorf("--base64: name %d: %w", i+1, err)
		}
		names = append(names, string(name))
	}
	return names, false, nil
}
