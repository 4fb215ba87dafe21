package command

import (
	"encoding"
	"net"
	"slices"
	"strconv"
	"strings"
)

// Keys holds positions in a command's arguments: an optional lone one, and then
// an evenly spaced run.
type Keys struct {
	lone, first, step, count int32
}

// Len returns the number of keys.
func (k Keys) Len() int { return int(k.count + min(k.lone, 1)) }

// At returns the position of the ith key.
func (k Keys) At(i int) int {
	if k.lone > 0 {
		if i == 0 {
			return int(k.lone)
		}
		i--
	}
	return int(k.first) + i*int(k.step)
}

// HasValues reports whether every key is followed by its own value, as in MSET.
func (k Keys) HasValues() bool { return k.step > 1 }

type locator func(args []any) Keys

// run returns up to count keys, as far as args reach.
func run(args []any, first, step, count int) Keys {
	available := len(args) - first
	if step > 1 {
		available = (available + step - 1) / step
	}
	return Keys{first: int32(first), step: int32(step), count: int32(max(min(count, available), 0))}
}

func noKeys([]any) Keys { return Keys{} }

func fixed(first, count int) locator {
	return func(args []any) Keys { return run(args, first, 1, count) }
}

// rest finds keys up to the last few arguments.
func rest(first, step, trailing int) locator {
	return func(args []any) Keys { return run(args, first, step, len(args)-first-trailing) }
}

// counted finds keys that follow their number.
func counted(at int) locator {
	return func(args []any) Keys { return run(args, at+1, 1, number(args, at)) }
}

func countedPairs(args []any) Keys { return run(args, 2, 2, number(args, 1)) }

func storeCounted(args []any) Keys {
	keys := run(args, 3, 1, number(args, 2))
	if len(args) > 1 {
		keys.lone = 1
	}
	return keys
}

// storeOption finds the first key, and the target of the last STORE or
// STOREDIST among the options.
func storeOption(options int) locator {
	return func(args []any) Keys {
		keys := run(args, 1, 1, 1)
		for i := options; i < len(args)-1; i++ {
			switch {
			case is(args[i], "store"), is(args[i], "storedist"):
				i++
				keys = Keys{lone: 1, first: int32(i), step: 1, count: 1}
			case is(args[i], "by"), is(args[i], "get"):
				i++
			}
		}
		return keys
	}
}

// streams finds the first half of what follows STREAMS.
func streams(options int) locator {
	return func(args []any) Keys {
		for i := options; i < len(args); i++ {
			if is(args[i], "streams") {
				return run(args, i+1, 1, (len(args)-i-1)/2)
			}
		}
		return Keys{}
	}
}

func migrateKeys(args []any) Keys {
	for i := 6; i < len(args); i++ {
		switch {
		case is(args[i], "auth"):
			i++
		case is(args[i], "auth2"):
			i += 2
		case is(args[i], "keys"):
			return run(args, i+1, 1, len(args))
		}
	}
	return run(args, 3, 1, 1)
}

// subcommandKey finds the key that follows one of the subcommands.
func subcommandKey(subcommands ...string) locator {
	keyed := subcommand(subcommands...)
	return func(args []any) Keys {
		if keyed(args) {
			return run(args, 2, 1, 1)
		}
		return Keys{}
	}
}

func stralgoKeys(args []any) Keys {
	if i := slices.IndexFunc(args, func(arg any) bool { return is(arg, "keys") }); i > 0 {
		return run(args, i+1, 1, 2)
	}
	return Keys{}
}

func is(arg any, word string) bool {
	text, _ := Plain(arg)
	switch arg.(type) {
	case *string, encoding.BinaryMarshaler, net.IP: // all else is sent as a number
		text = Text(arg)
	}
	return len(text) == len(word) && strings.EqualFold(text, word)
}

func number(args []any, at int) int {
	if at >= len(args) {
		return 0
	}
	if n, ok := args[at].(int); ok {
		return n
	}
	n, _ := strconv.Atoi(Text(args[at])) // the server refuses what is no number
	return n
}
