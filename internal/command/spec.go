// Package command knows which arguments of a Redis command are keys, and what
// the command does to them.
package command

// Flags say what a command does. A command with keys and without Write reads.
type Flags uint16

const (
	// Write marks a command that may change its keys.
	Write Flags = 1 << iota
	// Repeatable marks a read whose reply depends only on the data in its keys.
	Repeatable
	// Flush marks a command that may change any key.
	Flush
	// Fence marks a command that may block, or affect later commands in ways
	// that its keys do not show.
	Fence
	// Stateful marks a command that changes the meaning of later ones on its
	// connection.
	Stateful
	// Unknown marks a command that is not in the table. Its keys are all its
	// arguments.
	Unknown
	// Script marks a command that runs a script or a function.
	Script
	// Delete marks a Write that can only remove data.
	Delete
)

// Spec describes a command.
type Spec struct {
	Name   string // in lower case
	Flags  Flags
	locate locator
	// refine, if set, picks the Spec for the arguments at hand.
	refine func(args []any) *Spec
}

// Specs of commands that callers tell apart.
var (
	Get    = specs["get"]
	MGet   = specs["mget"]
	Multi  = specs["multi"]
	Exec   = specs["exec"]
	Watch  = specs["watch"]
	Select = specs["select"]
	Reset  = specs["reset"]
	Ping   = specs["ping"]
)

var unknown = &Spec{Flags: Unknown | Write | Fence, locate: rest(1, 1, 0)}

// Is reports whether the command has any of the flags.
func (s *Spec) Is(flags Flags) bool { return s.Flags&flags != 0 }

// Keys returns the positions of the keys in args, which may be malformed.
func (s *Spec) Keys(args []any) Keys { return s.locate(args) }

// PlainGet returns the key, if args are those of go-redis's Get.
func PlainGet(args []any) (key string, ok bool) {
	if len(args) != 2 {
		return "", false
	}
	name, _ := args[0].(string)
	key, ok = args[1].(string)
	return key, ok && name == "get"
}
