package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heatsink/heatsink/bigkey"
)

// connection is the flags that every command takes. Most are redis-cli's.
type connection struct {
	server                 bigkey.Server
	url, host              string
	port                   uint16
	db                     uint32
	askPass, tls, insecure bool
	sni, caCert, cert, key string
}

func (c *connection) register(f *pflag.FlagSet) {
	f.StringVarP(&c.url, "url", "u", "", "redis://[user:password@]host[:port][/db], or rediss:// for TLS")
	f.StringVarP(&c.host, "host", "h", "127.0.0.1", "a server, a Sentinel or any node of a cluster")
	f.Uint16VarP(&c.port, "port", "p", 6379, "its `port`")
	f.StringVarP(&c.server.Socket, "socket", "s", "", "a Unix socket, in place of host and port")
	f.Uint32VarP(&c.db, "db", "n", 0, "the database's `number` (default: all, or 0 for key names)")
	for _, flag := range []*pflag.Flag{f.Lookup("port"), f.Lookup("db")} {
		flag.Value = decimal{flag.Value}
	}
	f.StringVar(&c.server.Username, "user", "", "ACL user name")
	f.StringVarP(&c.server.Password, "pass", "a", "", "password; REDISCLI_AUTH keeps it out of the process list")
	f.BoolVar(&c.askPass, "askpass", false, "ask for the password")
	f.BoolVar(&c.tls, "tls", false, "connect with TLS")
	f.StringVar(&c.sni, "sni", "", "the name that the servers' certificates must have")
	f.StringVar(&c.caCert, "cacert", "", "the authority's certificate `file`")
	f.StringVar(&c.cert, "cert", "", "the client's certificate `file`")
	f.StringVar(&c.key, "key", "", "the client's private key `file`")
	f.BoolVar(&c.insecure, "insecure", false, "do not verify the servers' certificates")
	f.StringVar(&c.server.MasterName, "master-name", "", "only this master of a Sentinel")
	f.StringVar(&c.server.SentinelUsername, "sentinel-user", "", "the Sentinel's own user name")
	f.StringVar(&c.server.SentinelPassword, "sentinel-pass", "", "the Sentinel's own password; or BIGKEYSCAN_SENTINEL_AUTH")
	c.server.Timeout = bigkey.DefaultTimeout
	f.Var((*duration)(&c.server.Timeout), "timeout", "how long a server may stay silent")
	f.Float64Var(&c.server.MaxLoad, "max-load", bigkey.DefaultMaxLoad, "the most of a server's time to take, in `percent`; 100 is unpaced")
	f.BoolP("cluster", "c", false, "ignored: a cluster is recognised by itself")
	_ = f.MarkHidden("cluster")
}

// resolve returns the server, and the database if one was named. A flag overrules the URL.
func (c *connection) resolve(cmd *cobra.Command) (server bigkey.Server, db *int, err error) {
	flags := cmd.Flags()
	if err := rejectEmpty(flags, "url", "host", "socket", "master-name"); err != nil {
		return server, nil, err
	}
	if !(c.server.MaxLoad > 0 && c.server.MaxLoad <= 100) {
		return server, nil, errors.New("--max-load must be above 0 and at most 100")
	}
	if strings.ContainsAny(c.host, "@/") || c.url == "" && slices.ContainsFunc(flags.Args(), redisURL.MatchString) {
		return server, nil, errors.New("a URL goes after -u")
	}
	if db, err = c.applyURL(flags); err != nil {
		return server, nil, err
	}
	if flags.Changed("db") {
		db = new(int(c.db))
	}
	server = c.server
	if server.Socket == "" {
		server.Addr = net.JoinHostPort(strings.Trim(c.host, "[]"), strconv.Itoa(int(c.port)))
	}
	if server.TLS, err = c.tlsConfig(); err != nil {
		return server, nil, failed(err)
	}
	server.SentinelPassword = cmp.Or(server.SentinelPassword, os.Getenv("BIGKEYSCAN_SENTINEL_AUTH"))
	if server.Password = cmp.Or(server.Password, os.Getenv("REDISCLI_AUTH")); c.askPass {
		server.Password, err = askPassword(cmd)
	}
	return server, db, err
}

var redisURL = regexp.MustCompile(`^(redis|valkey)s?://`)

// errURL repeats nothing of the URL: in a malformed one, any part may be the password.
var errURL = errors.New("-u must be redis://[user:password@]host[:port][/db], with special characters percent-encoded")

func (c *connection) applyURL(flags *pflag.FlagSet) (db *int, err error) {
	if c.url == "" {
		return nil, nil
	}
	u, err := url.Parse(c.url)
	if err != nil || u.Hostname() == "" || strings.ContainsAny(c.url, "?#") {
		return nil, errURL
	}
	switch u.Scheme {
	case "rediss", "valkeys":
		c.tls = true
	case "redis", "valkey":
	default:
		return nil, errURL
	}
	if path := strings.TrimPrefix(u.Path, "/"); path != "" {
		n, err := strconv.ParseUint(path, 10, 31)
		if err != nil {
			return nil, errURL
		}
		db = new(int(n))
	}
	user := u.User.Username()
	password, hasBoth := u.User.Password()
	if !hasBoth { // as redis-cli reads it
		user, password = "", user
	}
	for name, value := range map[string]string{"host": u.Hostname(), "port": u.Port(), "user": user, "pass": password} {
		if value != "" && !flags.Changed(name) && flags.Set(name, value) != nil {
			return nil, errURL
		}
	}
	return db, nil
}

func (c *connection) tlsConfig() (*tls.Config, error) {
	if !c.tls && !c.insecure && c.sni+c.caCert+c.cert+c.key == "" {
		return nil, nil
	}
	config := &tls.Config{ServerName: c.sni, InsecureSkipVerify: c.insecure, MinVersion: tls.VersionTLS12}
	if c.caCert != "" {
		pem, err := os.ReadFile(c.caCert)
		if err != nil {
			return nil, fmt.Errorf("--cacert: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--cacert: %s holds no PEM certificate", c.caCert)
		}
	}
	if c.cert+c.key != "" {
		pair, err := tls.LoadX509KeyPair(c.cert, cmp.Or(c.key, c.cert))
		if err != nil {
			return nil, fmt.Errorf("--cert and --key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
