package tracking

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/auth"
)

// credentials follows go-redis's order of precedence. Until ctx ends, it calls
// outdated when a streaming provider hands out new ones.
func credentials(ctx context.Context, opts *redis.Options, outdated func()) (user, password string, err error) {
	switch {
	case opts.StreamingCredentialsProvider != nil:
		return subscribe(ctx, opts.StreamingCredentialsProvider, &rotation{outdated: outdated})
	case opts.CredentialsProviderContext != nil:
		return opts.CredentialsProviderContext(ctx)
	case opts.CredentialsProvider != nil:
		user, password = opts.CredentialsProvider()
		return user, password, nil
	}
	return opts.Username, opts.Password, nil
}

func subscribe(ctx context.Context, provider auth.StreamingCredentialsProvider, r *rotation) (user, password string, err error) {
	var current auth.Credentials
	var unsubscribe auth.UnsubscribeFunc
	if p, ok := provider.(auth.ContextStreamingCredentialsProvider); ok {
		current, unsubscribe, err = p.SubscribeWithContext(ctx, r)
	} else {
		current, unsubscribe, err = provider.Subscribe(r)
	}
	if err != nil {
		return "", "", err
	}
	if unsubscribe != nil {
		context.AfterFunc(ctx, func() { _ = unsubscribe() })
	}
	r.inUse.Store(new(current.RawCredentials()))
	user, password = current.BasicAuth()
	return user, password, nil
}

type rotation struct {
	inUse    atomic.Pointer[string]
	outdated func()
}

func (r *rotation) OnNext(next auth.Credentials) {
	if inUse := r.inUse.Load(); inUse != nil && *inUse != next.RawCredentials() {
		r.outdated()
	}
}

// OnError leaves the link as it is: the server ends it if the credentials lapse.
func (*rotation) OnError(error) {}
