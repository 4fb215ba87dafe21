package command

import "slices"

// A condition tells apart the uses of a command that need different flags. The
// arguments may be malformed.
type condition func(args []any) bool

// option holds if any argument from that position on is one of the words. A value
// that reads like one counts too, so the words must lead to the more careful flags.
func option(from int, words ...string) condition {
	return func(args []any) bool {
		return from < len(args) && slices.ContainsFunc(args[from:], func(arg any) bool { return isAny(arg, words) })
	}
}

func subcommand(words ...string) condition {
	return func(args []any) bool { return len(args) > 1 && isAny(args[1], words) }
}

func not(holds condition) condition {
	return func(args []any) bool { return !holds(args) }
}

// blocks holds for an XREAD with BLOCK.
func blocks(args []any) bool {
	for _, arg := range args {
		if is(arg, "streams") {
			return false
		}
		if is(arg, "block") {
			return true
		}
	}
	return false
}

func isAny(arg any, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return is(arg, word) })
}
