package bigkey

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// advisedLine returns the ACL line in a text, its user and its rules.
func advisedLine(t *testing.T, text string) []string {
	t.Helper()
	line := regexp.MustCompile(`ACL SETUSER (\S+) (.*)`).FindStringSubmatch(text)
	require.NotNil(t, line, text)
	return line
}

// advisedUser follows the advice in a text, and returns the server as that user.
func (n node) advisedUser(t *testing.T, text string) Server {
	t.Helper()
	line := advisedLine(t, text)
	do(t, n, line[0]+" >advised")
	return Server{Addr: n.Addr, Username: line[1], Password: "advised", MaxLoad: 100}
}

func TestAdviceLeavesEveryExistingUserAsItWas(t *testing.T) {
	t.Parallel()
	n := start(t)
	plant(t, n)
	follow := func(text string) Server {
		before := do(t, n, "ACL LIST")
		line := advisedLine(t, text)
		do(t, n, line[0])
		assert.Error(t, n.Do(t.Context(), "AUTH", line[1], "").Err(), "pasted as it is, the line lets nobody in")
		server := n.advisedUser(t, text)
		assert.Subset(t, do(t, n, "ACL LIST"), before)
		return server
	}

	scanner := follow(scanned(t, n.user(t, "~s:* +@all -@dangerous"), ScanOptions{}).ACL)
	r := scanned(t, scanner, ScanOptions{})
	assert.True(t, r.Complete)
	assert.Empty(t, r.ACL, "the new user also has what the old one was not denied")

	opts := UnlinkOptions{Names: []string{"big:hash"}}
	remover := follow(ran(t, planned(t, scanner, opts), RunOptions{})["big:hash"])
	assert.Equal(t, all(opts.Names, "unlinked"), ran(t, planned(t, remover, opts), RunOptions{}))
}

func TestScanGoesOnPastDeniedDatabases(t *testing.T) {
	t.Parallel()
	n := start(t)
	if n.Do(t.Context(), "ACL", "SETUSER", "probe", "db=1").Err() != nil {
		t.Skip("the server's ACL knows no databases")
	}
	for db, name := range map[int]string{0: "first", 2: "denied", 3: "mine"} {
		fill(t, n.db(t, db), "set", name, 400)
	}
	for _, rules := range []string{"~* +@all db=3", "~* +@all -@dangerous db=3"} {
		server := n.user(t, rules)
		r := scanned(t, server, ScanOptions{})
		requireIncomplete(t, r, "database 0 was not scanned: NOPERM")
		requireIncomplete(t, r, "database 2 was not scanned: NOPERM")
		assert.Equal(t, []string{"mine"}, names(r.Keys))
		assert.Len(t, scanned(t, n.advisedUser(t, r.ACL), ScanOptions{}).Keys, 3)

		assert.True(t, scanned(t, server, ScanOptions{DB: new(3)}).Complete)
		_, err := Scan(t.Context(), server, ScanOptions{DB: new(0)})
		assert.ErrorContains(t, err, "NOPERM")
	}
}
