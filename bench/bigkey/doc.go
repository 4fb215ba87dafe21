// Package bigkey measures bigkeyscan beside redis-cli and the server's own commands.
package bigkey
