package reply

import "github.com/redis/go-redis/v9"

const numberBytes = 8

// Size is the payload of a reply.
type Size struct {
	Bytes, Elements int
}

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
		s = numbers(len(cmd.Val()), 1)
	case *redis.XMessageSliceCmd:
		s.addMessages(cmd.Val())
	case *redis.XStreamSliceCmd:
		for _, stream := range cmd.Val() {
			s.addMessages(stream.Messages)
		}
	case *redis.ZeroCopyStringCmd:
		s.Bytes = cmd.Val()
	case *redis.RawCmd:
		s.Bytes = len(cmd.Val())
	case *redis.JSONCmd:
		if jsonField.found { // Val may have to marshal
			s.Bytes = len(*jsonField.of(cmd))
		}
	case *redis.JSONSliceCmd:
		s.addBranches(cmd.Val())
	case *redis.GeoLocationCmd:
		s.addLocations(cmd.Val())
	case *redis.GeoSearchLocationCmd:
		s.addLocations(cmd.Val())
	case *redis.GeoPosCmd:
		s = numbers(len(cmd.Val()), 2)
	case *redis.TSTimestampValueSliceCmd:
		s = numbers(len(cmd.Val()), 2)
	case *redis.AREntrySliceCmd:
		for _, entry := range cmd.Val() {
			s.add(len(entry.Value) + numberBytes)
		}
	case *redis.VectorScoreSliceCmd:
		for _, neighbor := range cmd.Val() {
			s.add(len(neighbor.Name) + numberBytes)
		}
	}
	return s
}

func numbers(elements, each int) Size { return Size{elements * each * numberBytes, elements} }

func (s *Size) addLocations(locations []redis.GeoLocation) {
	for i := range locations {
		s.add(len(locations[i].Name))
	}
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
