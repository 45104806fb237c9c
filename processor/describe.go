package processor

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/admin"
	"github.com/weir/weir/topology"
)

var describeCommand = command{
	name: "describe", offline: true,
	summary: "Shows the job's topology, and the topics that it needs.",
	help: `Shows each part of the job with its sources, operators, states and sinks, and then the topics
that must exist and those that the service makes. It needs no broker.`,
	define: func(flags *flag.FlagSet) commandFunc {
		mermaid := flags.Bool("mermaid", false, "write a Mermaid flowchart")
		return func(_ context.Context, call *invocation) error {
			groups, err := call.job.Groups(call.AppID)
			if err != nil {
				return err
			}
			d := description{call.AppID, admin.Outline(groups), neededTopics(call.Config, groups)}
			switch {
			case *mermaid && call.json:
				return usageErrorf("give --mermaid or --json, not both")
			case *mermaid:
				return show(call, d, d.mermaid())
			}
			return show(call, d, d.text())
		}
	},
}

type description struct {
	App      string               `json:"app"`
	Topology []admin.GroupOutline `json:"topology"`
	Topics   []neededTopic        `json:"topics"`
}

type neededTopic struct {
	Name string `json:"name"`
	Role string `json:"role"`
	// Internal ones are made by the service, and the rest must exist.
	Internal bool   `json:"internal"`
	Key      string `json:"key,omitempty"`
	Value    string `json:"value,omitempty"`
	// Like is a topic that it must have as many partitions as.
	Like string `json:"partitions_like,omitempty"`
}

func neededTopics(c *Config, groups []*topology.Group) (topics []neededTopic) {
	var internal []neededTopic
	for _, g := range groups {
		lead := append(inputsOf(g), g.Name())[0]
		like := func(name string) string {
			if name == lead {
				return ""
			}
			return lead
		}
		for _, port := range g.Ports {
			t := neededTopic{Name: port.Topic, Role: "broadcast", Key: port.Key.Format, Value: port.Value.Format}
			if i := slices.Index(g.Sources, t.Name); port.Writes {
				t.Role = "output"
			} else if i >= 0 && g.Inputs[i].Table {
				t.Role, t.Like = "table", like(t.Name)
			} else if i >= 0 {
				t.Role, t.Like = "input", like(t.Name)
			}
			if !slices.Contains(topics, t) {
				topics = append(topics, t)
			}
		}
		for i, name := range g.Sources {
			if g.Inputs[i].Feeder != nil {
				internal = append(internal, neededTopic{Name: name, Role: "re-keying", Internal: true, Like: like(name)})
			}
		}
		for _, state := range g.States {
			internal = append(internal, neededTopic{Name: changelog.StateTopic(c.AppID, state.Name), Role: "changelog", Internal: true, Like: lead})
		}
		internal = append(internal, neededTopic{Name: changelog.PositionTopic(c.AppID, g.Name()), Role: "position", Internal: true, Like: lead})
	}
	if c.OnError != onErrorStop {
		internal = append(internal, neededTopic{Name: deadLetterTopic(c.AppID), Role: "dead letters", Internal: true})
	}
	return append(topics, internal...)
}

func (d description) text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Application %s\n", d.App)
	for _, g := range d.Topology {
		fmt.Fprintf(&b, "\nTasks of %s\n", g.Sources[0])
		list := func(label string, items []string) {
			for _, item := range items {
				fmt.Fprintf(&b, "  %s\t%s\n", label, printable(item))
			}
		}
		list("source", g.Sources)
		list("broadcast", g.Broadcasts)
		list("operator", g.Operators)
		for _, state := range g.States {
			list("state", []string{state.String()})
		}
		list("sink", g.Sinks)
	}
	for _, internal := range []bool{false, true} {
		b.WriteString(map[bool]string{false: "\nTopics that must exist\n", true: "\nTopics that the service makes\n"}[internal])
		for _, t := range d.Topics {
			if t.Internal != internal {
				continue
			}
			if fmt.Fprintf(&b, "  %s\t%s", t.Name, t.Role); !internal {
				fmt.Fprintf(&b, "\tkeys: %s, values: %s", printable(t.Key), printable(t.Value))
			}
			if !internal && t.Like != "" {
				fmt.Fprintf(&b, "; as many partitions as %s", t.Like)
			}
			b.WriteString("\n")
		}
	}
	return b.String()
}

// mermaidText writes as entities all that could be taken for markup.
func mermaidText(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r < ' ' || strings.ContainsRune("\"#&<>`\\$%*~[]{}|", r) {
			fmt.Fprintf(&b, "#%d;", r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func (d description) mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	var topics []string
	topic := func(name string) int {
		if !slices.Contains(topics, name) {
			fmt.Fprintf(&b, "  t%d([\"%s\"])\n", len(topics), mermaidText(name))
			topics = append(topics, name)
		}
		return slices.Index(topics, name)
	}
	for i, g := range d.Topology {
		var lines []string
		for _, operator := range g.Operators {
			lines = append(lines, mermaidText(operator))
		}
		for _, state := range g.States {
			lines = append(lines, "state "+mermaidText(state.String()))
		}
		if len(lines) == 0 {
			lines = []string{"no state"}
		}
		fmt.Fprintf(&b, "  g%d[\"%s\"]\n", i, strings.Join(lines, "<br>"))
		for _, name := range g.Sources {
			fmt.Fprintf(&b, "  t%d --> g%d\n", topic(name), i)
		}
		for _, name := range g.Broadcasts {
			fmt.Fprintf(&b, "  t%d -.-> g%d\n", topic(name), i)
		}
		for _, name := range g.Sinks {
			fmt.Fprintf(&b, "  g%d --> t%d\n", i, topic(name))
		}
	}
	return b.String()
}
