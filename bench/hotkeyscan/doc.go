// Package hotkeyscan measures hotkeyscan beside redis-cli --hotkeys and a plain MONITOR.
package hotkeyscan
