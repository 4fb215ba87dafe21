package reply

import "github.com/redis/go-redis/v9"

const numberBytes = 8

// Size is the payload of a reply.
type Size struct {
	Bytes, Elements int
}

// Memory returns the heap that the value holds.
func (r *Reply) Memory() int { return r.Size.Bytes + r.Size.Bytes/8 + 48*r.Size.Elements }

// Measure returns the size of the reply that cmd holds. Types that carry no
// user data to speak of measure zero.
func Measure(cmd redis.Cmder) (s Size) {
	switch cmd := cmd.(type) {
	case *redis.StringCmd:
		s.Bytes = len(cmd.Val())
	case *redis.Cmd:
		s.addTree(cmd.Val())
	case *redis.SliceCmd:
		s.addBranches(cmd.Val())
	case *redis.StringSliceCmd:
		s.addStrings(cmd.Val())
	case *redis.ScanCmd:
		page, _ := cmd.Val()
		s.addStrings(page)
	case *redis.MapStringStringCmd:
		for field, value := range cmd.Val() {
			s.add(len(field) + len(value))
		}
	case *redis.StringStructMapCmd:
		for member := range cmd.Val() {
			s.add(len(member))
		}
	case *redis.ZSliceCmd:
		for _, z := range cmd.Val() {
			member, _ := z.Member.(string)
			s.add(len(member) + numberBytes)
		}
	case *redis.FloatSliceCmd:
		s = Size{numberBytes * len(cmd.Val()), len(cmd.Val())}
	case *redis.XMessageSliceCmd:
		s.addMessages(cmd.Val())
	case *redis.XStreamSliceCmd:
		for _, stream := range cmd.Val() {
			s.addMessages(stream.Messages)
		}
	case *redis.ZeroCopyStringCmd:
		s.Bytes = cmd.Val()
	}
	return s
}

func (s *Size) add(bytes int) {
	s.Bytes += bytes
	s.Elements++
}

func (s *Size) addStrings(elements []string) {
	for _, element := range elements {
		s.add(len(element))
	}
}

func (s *Size) addMessages(messages []redis.XMessage) {
	for _, message := range messages {
		s.add(len(message.ID))
		for field, value := range message.Values {
			s.Bytes += len(field)
			s.addTree(value)
		}
	}
}

func (s *Size) addBranches(branches []any) {
	s.Elements += len(branches)
	for _, branch := range branches {
		s.addTree(branch)
	}
}

func (s *Size) addTree(tree any) {
	switch v := tree.(type) {
	case string:
		s.Bytes += len(v)
	case []any:
		s.addBranches(v)
	case map[any]any:
		s.Elements += len(v)
		for key, branch := range v {
			s.addTree(key)
			s.addTree(branch)
		}
	}
}
