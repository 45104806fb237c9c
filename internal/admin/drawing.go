package admin

import (
	"fmt"
	"slices"
	"unicode/utf8"
)

// A drawing is a topology laid out from top to bottom, in rows of topics and rows of groups.
type drawing struct {
	Width, Height int
	Boxes         []*box
	// Arrows are SVG paths.
	Arrows []string
}

type box struct {
	Class               string
	X, Y, Width, Height int
	Lines               []line
	row                 int
}

type line struct {
	Class, Text string
	X, Y        int
}

// In pixels, for a fixed-width font.
const (
	charWidth, lineHeight = 8, 18
	padding, gapX, gapY   = 10, 24, 36
)

func draw(groups []GroupOutline) drawing {
	var d drawing
	var arrows [][2]*box
	topics := map[string]*box{}
	topic := func(name string, row int) *box {
		if topics[name] == nil {
			topics[name] = &box{Class: "topic", Lines: []line{{Text: name}}, row: row}
			d.Boxes = append(d.Boxes, topics[name])
		}
		return topics[name]
	}
	// A group comes after those that feed it.
	for _, g := range groups {
		b := &box{Class: "group"}
		inputs := slices.Concat(g.Sources, g.Broadcasts)
		for _, name := range inputs {
			b.row = max(b.row, topic(name, -1).row+1, 1)
		}
		for _, name := range inputs {
			if topics[name].row < 0 {
				topics[name].row = b.row - 1
			}
			arrows = append(arrows, [2]*box{topics[name], b})
		}
		for _, name := range g.Operators {
			b.Lines = append(b.Lines, line{Text: name})
		}
		for _, state := range g.States {
			b.Lines = append(b.Lines, line{Class: "state", Text: state.String()})
		}
		if len(b.Lines) == 0 {
			b.Lines = []line{{Class: "state", Text: "no state"}}
		}
		d.Boxes = append(d.Boxes, b)
		for _, name := range g.Sinks {
			arrows = append(arrows, [2]*box{b, topic(name, b.row+1)})
		}
	}
	d.arrange()
	for _, a := range arrows {
		x1, y1, x2, y2 := a[0].X+a[0].Width/2, a[0].Y+a[0].Height, a[1].X+a[1].Width/2, a[1].Y
		d.Arrows = append(d.Arrows, fmt.Sprintf("M%d %d C%[1]d %[3]d %d %d %[4]d %[6]d", x1, y1, y1+gapY/2, x2, y2-gapY/2, y2))
	}
	return d
}

// arrange centres each row.
func (d *drawing) arrange() {
	var rows [][]*box
	var widths []int
	for _, b := range d.Boxes {
		for _, l := range b.Lines {
			b.Width = max(b.Width, utf8.RuneCountInString(l.Text)*charWidth+2*padding)
		}
		b.Height = len(b.Lines)*lineHeight + padding
		for len(rows) <= b.row {
			rows, widths = append(rows, nil), append(widths, gapX)
		}
		rows[b.row], widths[b.row] = append(rows[b.row], b), widths[b.row]+b.Width+gapX
		d.Width = max(d.Width, widths[b.row])
	}
	y := 1
	for i, row := range rows {
		x := (d.Width-widths[i])/2 + gapX
		for _, b := range row {
			b.X, b.Y, x = x, y, x+b.Width+gapX
			for n := range b.Lines {
				b.Lines[n].X, b.Lines[n].Y = b.X+padding, b.Y+(n+1)*lineHeight
			}
			d.Height = max(d.Height, b.Y+b.Height+1)
		}
		y = d.Height + gapY
	}
}
