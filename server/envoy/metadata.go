package envoy

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// dynamicMetadata returns an encoded Struct, with the fields that envoyproxy/ratelimit
// gives it. It is for a call whose statuses are set.
func (c *call) dynamicMetadata() ([]byte, error) {
	var descriptors []*structpb.Value
	passed := map[string]*structpb.Value{}
	for i, rule := range c.rules {
		descriptors = append(descriptors, c.request.descriptors[i].describe())
		if counts(rule) && !c.response.statuses[i].over {
			merge(passed, rule.Metadata.GetFields())
		}
	}
	fields := map[string]*structpb.Value{"domain": textValue(string(c.request.domain)), "descriptors": listValue(descriptors)}
	if c.request.hits != 0 {
		fields["hitsAddend"] = structpb.NewNumberValue(float64(c.request.hits))
	}
	if len(passed) > 0 {
		fields["metadata"] = structValue(passed)
	}
	return proto.Marshal(&structpb.Struct{Fields: fields})
}

func (d *descriptor) describe() *structpb.Value {
	var entries []*structpb.Value
	for _, e := range d.entries {
		entries = append(entries, textValue(string(e.Key)+"="+string(e.Value)))
	}
	fields := map[string]*structpb.Value{"entries": listValue(entries)}
	if rate := d.override; rate.Unit.Valid() {
		fields["limit"] = textValue(fmt.Sprintf("requests_per_unit:%d unit:%s", rate.Requests, strings.ToUpper(rate.Unit.String())))
	}
	if d.hasHits {
		fields["hitsAddend"] = structpb.NewNumberValue(float64(d.hits))
	}
	return structValue(fields)
}

// merge adds to into what it lacks, at any depth. It shares no struct with from, which
// belongs to a rule and must not change.
func merge(into, from map[string]*structpb.Value) {
	for name, value := range from {
		nested := value.GetStructValue()
		switch {
		case into[name] != nil:
		case nested != nil:
			into[name] = structValue(map[string]*structpb.Value{})
		default:
			into[name] = value
		}
		if target := into[name].GetStructValue(); target != nil {
			merge(target.Fields, nested.GetFields())
		}
	}
}

func textValue(text string) *structpb.Value {
	return structpb.NewStringValue(strings.ToValidUTF8(text, "\uFFFD"))
}

func listValue(values []*structpb.Value) *structpb.Value {
	return structpb.NewListValue(&structpb.ListValue{Values: values})
}

func structValue(fields map[string]*structpb.Value) *structpb.Value {
	return structpb.NewStructValue(&structpb.Struct{Fields: fields})
}
