package cli

import (
	"io"
	"os"

	"github.com/spf13/cobra"
)

// OpenInput opens a file, or standard input for "-".
func OpenInput(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	return os.Open(path)
}
