package main

import (
	"io"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/heatsink/heatsink/cmd/internal/cli"
)

// progress is a bar on a terminal. The zero progress shows nothing.
type progress struct {
	screen *mpb.Progress
	bar    *mpb.Bar
}

func startProgress(w io.Writer) progress {
	if _, ok := cli.Terminal(w); !ok {
		return progress{}
	}
	screen := mpb.New(mpb.WithOutput(w), mpb.WithWidth(40))
	return progress{screen, screen.AddBar(0,
		mpb.PrependDecorators(decor.Name("scanning ")),
		mpb.AppendDecorators(
			decor.Any(func(s decor.Statistics) string {
				return " " + cli.NumberText(s.Current) + " of " + cli.Plural(s.Total, "key") + ", "
			}),
			decor.Elapsed(decor.ET_STYLE_GO),
		),
	)}
}

func (p progress) update(seen, total int64) {
	if p.bar != nil {
		p.bar.SetTotal(max(seen, total), false)
		p.bar.SetCurrent(seen)
	}
}

func (p progress) stop() {
	if p.bar != nil {
		p.bar.Abort(true)
		p.screen.Wait()
	}
}
