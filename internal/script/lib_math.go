package script

import (
	"math"
	"math/rand/v2"
)

// gopher-lua's own functions convert strings wrongly, and share one generator.
func mathFunctions() map[string]function {
	functions := map[string]function{
		"max":        extreme(func(a, b float64) bool { return a > b }),
		"min":        extreme(func(a, b float64) bool { return a < b }),
		"random":     mathRandom,
		"randomseed": mathRandomSeed,
		"modf":       mathModf,
		"frexp":      mathFrexp,
		"ldexp":      func(s state) int { return s.returnNumber(math.Ldexp(s.number(1), s.integer(2))) },
	}
	for name, f := range map[string]func(float64) float64{
		"abs": math.Abs, "ceil": math.Ceil, "floor": math.Floor, "sqrt": math.Sqrt,
		"exp": math.Exp, "log": math.Log, "log10": log10,
		"sin": math.Sin, "cos": math.Cos, "tan": math.Tan, "asin": math.Asin, "acos": math.Acos, "atan": math.Atan,
		"sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh,
		"deg": func(x float64) float64 { return x / (math.Pi / 180) },
		"rad": func(x float64) float64 { return x * (math.Pi / 180) },
	} {
		functions[name] = func(s state) int { return s.returnNumber(f(s.number(1))) }
	}
	for name, f := range map[string]func(a, b float64) float64{"pow": math.Pow, "fmod": math.Mod, "mod": math.Mod, "atan2": math.Atan2} {
		functions[name] = func(s state) int { return s.returnNumber(f(s.number(1), s.number(2))) }
	}
	return functions
}

// log10 is exact for powers of ten, as C's is. Go's gives just under 3 for 1000.
func log10(x float64) float64 {
	log := math.Log10(x)
	if whole := math.Round(log); math.Abs(whole) < 300 && math.Pow10(int(whole)) == x {
		return whole
	}
	return log
}

func extreme(beats func(a, b float64) bool) function {
	return func(s state) int {
		best := s.number(1)
		for i := 2; i <= s.GetTop(); i++ {
			if n := s.number(i); beats(n, best) {
				best = n
			}
		}
		return s.returnNumber(best)
	}
}

func mathModf(s state) int {
	whole, fraction := math.Modf(s.number(1))
	if math.IsInf(whole, 0) {
		fraction = 0
	}
	return s.returnNumber(whole) + s.returnNumber(fraction)
}

func mathFrexp(s state) int {
	fraction, exponent := math.Frexp(s.number(1))
	return s.returnNumber(fraction) + s.returnNumber(float64(exponent))
}

// mathRandomSeed has an effect only until the script ends.
func mathRandomSeed(s state) int {
	s.vm.seeded = rand.New(rand.NewPCG(uint64(toInteger(s.number(1))), 0))
	return 0
}

func mathRandom(s state) int {
	r := rand.Float64()
	if seeded := s.vm.seeded; seeded != nil {
		r = seeded.Float64()
	}
	least := 1.0
	switch s.GetTop() {
	case 0:
		return s.returnNumber(r)
	case 1:
	case 2:
		least = math.Trunc(s.number(1))
	default:
		return s.fail("wrong number of arguments")
	}
	most := math.Trunc(s.number(s.GetTop()))
	if least > most {
		return s.badArgument(s.GetTop(), "interval is empty")
	}
	return s.returnNumber(least + math.Floor(r*(most-least+1)))
}
