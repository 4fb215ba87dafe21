package bigkey

import (
	"context"
	"encoding/base64"
	"fmt"

	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/wire"
)

// resolveName returns the one existing key that text names, as typed or as
// printed, or else text itself. If two exist, it is an error.
func resolveName(ctx context.Context, router *deployment.Router, db int, text string) (string, error) {
	readings := keyname.Readings(text)
	if len(readings) == 1 {
		return text, nil
	}
	var found []string
	for _, name := range readings {
		c, err := router.Primary(ctx, "", db, name)
		if err != nil {
			return "", err
		}
		switch keyType, err := c.Do("TYPE", name); {
		case wire.KeyDenied(err):
		case err != nil:
			return "", err
		case keyType.Text != "none":
			found = append(found, name)
		}
	}
	if len(found) > 1 {
		return "", fmt.Errorf("the name is ambiguous, as it could mean %s; give the exact one", alternatives(found, func(name string) string {
			return fmt.Sprintf("%q (--base64 %s)", name, base64.StdEncoding.EncodeToString([]byte(name)))
		}))
	}
	return append(found, text)[0], nil
}
