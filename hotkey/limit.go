package hotkey

import (
	"slices"

	"golang.org/x/time/rate"

	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/internal/limit"
)

// ErrLimited is the error of a command over its key's Rule.Limit. The command
// was not sent.
var ErrLimited = limit.ErrExceeded

func (k *hotKey) setLimit() {
	var limiter *rate.Limiter
	if perSecond := k.rule.Load().Limit; perSecond > 0 {
		limiter = limit.New(perSecond)
	}
	k.limiter.Store(limiter)
}

// admit reports whether the Limits of a request's hot keys let it be sent.
func (h *Hook) admit(r *request) bool {
	if r.spec.Is(command.Stateful) {
		return true
	}
	var charged []*hotKey
	for i := range r.keys.Len() {
		_, rec, _ := h.lookUp(r, i)
		if k := rec.ifHot(); k != nil && k.limiter.Load() != nil && !slices.Contains(charged, k) {
			if !k.charge() {
				return false
			}
			charged = append(charged, k)
		}
	}
	return true
}

// charge takes one command from the key's Limit, and reports whether one was left.
func (k *hotKey) charge() bool {
	limiter := k.limiter.Load()
	return limiter == nil || limiter.Allow()
}
