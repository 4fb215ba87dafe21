package bigkey

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/heatsink/heatsink/internal/keyname"
)

const auditVersion = 1

// auditLine is a line of the audit log.
type auditLine struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Outcome Result    `json:"outcome"`
	Reason  string    `json:"reason,omitempty"`
	keyname.Encoded
	DB       int    `json:"db"`
	Node     string `json:"node,omitempty"`
	Master   string `json:"master,omitempty"`
	Type     string `json:"type,omitempty"`
	Bytes    *int64 `json:"bytes"`
	Elements *int64 `json:"elements"`
	Backup   string `json:"backup,omitempty"`
	// Trash is the printed name that the key is about to get, to be emptied under.
	Trash string `json:"trash,omitempty"`
}

// audit writes a line in one call, and syncs it to disk if it is about a deletion.
func audit(log io.Writer, o Outcome, backupFile, trash string) error {
	if log == nil {
		return nil
	}
	k := o.Key
	line := auditLine{
		Version: auditVersion, Time: time.Now().UTC(), Outcome: o.Result, Reason: o.Reason, Encoded: keyname.Encode(k.Name),
		DB: k.DB, Node: k.Node, Master: k.Master, Type: k.Type, Bytes: k.Bytes, Elements: k.Elements, Trash: keyname.Text(trash),
	}
	deleting := o.Result != Left && o.Result != Skipped
	if deleting {
		line.Backup = backupFile
	}
	err := json.NewEncoder(log).Encode(line)
	if file, ok := log.(*os.File); ok && deleting {
		if info, _ := file.Stat(); info != nil && info.Mode().IsRegular() {
			err = cmp.Or(err, file.Sync())
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errAudit, err)
	}
	return nil
}
