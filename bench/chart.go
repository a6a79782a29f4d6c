//go:build linux

package main

import "fmt"

// A bar is a comparison and the two throughputs in it.
type bar struct {
	comparison
	ours, theirs, ratio float64
}

// drawChart returns an SVG with a pair of bars for each comparison, on one scale.
func drawChart(bars []bar) []byte {
	const (
		width, left, longest = 760, 230, 400
		top, pitch           = 56, 40
		ourColor, theirColor = "#0b7285", "#adb5bd"
	)
	var most float64
	for _, b := range bars {
		most = max(most, b.ours, b.theirs)
	}
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#212529">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="28" font-size="15" font-weight="bold">Thousands of decisions a second, on one core</text>
<rect x="560" y="17" width="12" height="12" fill="%s"/><text x="577" y="27">rlserver</text>
<rect x="645" y="17" width="12" height="12" fill="%s"/><text x="662" y="27">Redis</text>
`, width, top+pitch*len(bars), ourColor, theirColor)

	for i, b := range bars {
		y := top + i*pitch
		svg = fmt.Appendf(svg, `<text x="16" y="%d">pipeline %d</text>`+"\n", y+18, b.pipeline)
		draw := func(y int, name string, value float64, color, note string) {
			length := value / most * longest
			svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+
				`<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/><text x="%.1f" y="%d">%.0f%s</text>`+"\n",
				left-8, y+11, name, left, y, length, color, left+length+6, y+11, value/1e3, note)
		}
		draw(y, b.comparison.ours.String(), b.ours, ourColor, fmt.Sprintf(` <tspan font-weight="bold">(%.1fx)</tspan>`, b.ratio))
		draw(y+15, b.comparison.theirs.String(), b.theirs, theirColor, "")
	}
	return append(svg, "</svg>\n"...)
}
