package hotkey

import "github.com/heatsink/heatsink/hotkey/internal/command"

// invalidateFor voids what a command may have changed, whatever its outcome. It
// looks the keys up after the command, because one may have turned hot and been
// filled while the write was on its way. An EXEC that did not come with its
// MULTI runs writes that were seen too early.
func (h *Hook) invalidateFor(r *request, afterMulti bool) {
	loneExec := r.spec == command.Exec && !afterMulti
	switch {
	case !r.spec.Is(command.Write|command.Flush) && !loneExec, !h.everStale.Load():
	case !r.spec.Is(command.Write):
		h.invalidateAll(causeFlush)
	default:
		for i := range r.keys.Len() {
			if rec, _ := h.detector.find(r.key(i)); rec.ifHot() != nil {
				rec.ifHot().invalidate(causeOwnWrite)
			}
		}
	}
}

func (h *Hook) invalidateAll(why cause) {
	for _, k := range h.detector.hotKeys() {
		k.invalidate(why)
	}
}
