//! A small file in each language. `target` is defined once in each, and used on lines marked `USE`.

pub struct Sample {
    pub path: &'static str,
    pub code: &'static str,
    /// Every definition, as `kind qualified.name`, separated by commas.
    pub definitions: &'static str,
}

pub const SAMPLES: [Sample; 8] = [
    Sample {
        path: "a.rs",
        code: r#"//! target
const MAX: u8 = 1;
static mut COUNT: u8 = 0;
type Id = u8;
pub struct Point<'target> { pub(crate) x: &'target u8 }
enum Shape { Dot, Line(u8) }
trait Draw { type Pen; fn draw(&self); }
impl<T> Point<T> {
    /// Calls target.
    #[inline]
    pub fn go(&self) {
        let local = target("target"); // USE
        println!("{}", target(local)); // USE
    }
}
macro_rules! twice { () => {} }
cfg_unix! {
    /// Doc.
    pub struct Pipe { fd: i32 }
}
mod inner { pub fn target(targets: &str) {} }
"#,
        definitions: "constant MAX,variable COUNT,type Id,struct Point,field Point.x,enum Shape,\
            variant Shape.Dot,variant Shape.Line,trait Draw,type Draw.Pen,method Draw.draw,\
            method Point.go,macro twice,struct Pipe,field Pipe.fd,module inner,function inner.target",
    },
    Sample {
        path: "A.PY",
        code: r#""""target"""
MAX = 1
low, high = both = 1, 2
type Id = int
class Point:
    # target
    x: int
    @cached
    async def go(self):
        local = target("target")  # USE
        def helper(): pass
        return f"{target(local)} target"  # USE
def target(targets): pass
"#,
        definitions: "variable MAX,variable low,variable high,variable both,type Id,class Point,field Point.x,\
            method Point.go,function Point.go.helper,function target",
    },
    Sample {
        path: "a.js",
        code: r#"// target
export const MAX = 1, MIN = 0;
const arrow = async () => { let local; };
class Point {
  #x = 1;
  static go() {
    return `target ${target(/target/)}`; // USE
  }
}
const table = { run: () => 1, size: 2 };
exports.start = function () {};
function* target(targets) {}
module.exports = { target }; // USE
"#,
        definitions: "variable MAX,variable MIN,function arrow,class Point,field Point.#x,\
            method Point.go,variable table,method table.run,function start,function target",
    },
    Sample {
        path: "a.ts",
        code: r#"// target
export interface Draw { pen?: string; draw(): void }
type Id = number;
enum Shape { Dot, Line = 2 }
namespace Geo { export class target<T> {} }
export abstract class Point {
  private x = "target";
  @logged
  go(a: Geo.target<Id>): void {} // USE
}
declare function start(): void;
"#,
        definitions: "interface Draw,field Draw.pen,method Draw.draw,type Id,enum Shape,\
            variant Shape.Dot,variant Shape.Line,module Geo,class Geo.target,class Point,\
            field Point.x,method Point.go,declaration start",
    },
    Sample {
        path: "a.tsx",
        code: r#"const target = (n: number) => n;
export default function App() {
  const view = <target title="target">target</target>;
  return <App size={target(1)} />; // USE
}
"#,
        definitions: "function target,function App",
    },
    Sample {
        path: "a.go",
        code: r#"package a

const (
	Low, High = 1, 2
)

var count int

type Point[T any] struct{ X, Y T }
type Draw interface {
	Draw()
}

// Go calls target.
func (p *Point[T]) Go() {
	var local = target(`target`) // USE
}

func target(targets string) int { return 0 }
"#,
        definitions: "constant Low,constant High,variable count,type Point,field Point.X,\
            field Point.Y,type Draw,method Draw.Draw,method Point.Go,function target",
    },
    Sample {
        path: "A.java",
        code: r#"/** target */
class Point {
    private int x = 1, y;
    Point() {}
    @Override
    public void go() {
        int local = target("target"); // USE
        run(Point::target); // USE
    }
    static <T> List<T> target(String targets) { return null; }
    enum Shape { DOT, LINE }
}
interface Draw { int MAX = 1; void draw(); }
record Pair(int a) {}
"#,
        definitions: "class Point,field Point.x,field Point.y,constructor Point.Point,\
            method Point.go,method Point.target,enum Point.Shape,variant Point.Shape.DOT,\
            variant Point.Shape.LINE,interface Draw,field Draw.MAX,method Draw.draw,class Pair",
    },
    Sample {
        path: "a.c",
        code: r#"/* target */
#define MAX 1
#define CALL(x) target(x, '"') /* USE */
#define NAME "a \" target"
typedef unsigned id;
struct point { int x, *y; void (*hook)(void); };
enum shape { DOT, LINE = 2 };
extern int shared;
static int counts[3] = {0};
static DEFINE_LOCK(lock);
void go(void);
static char *
target(struct point *targets)
{
	int local = 0;
	target("target"); // USE
}
"#,
        definitions: "macro MAX,macro CALL,macro NAME,type id,struct point,field point.x,\
            field point.y,field point.hook,enum shape,variant shape.DOT,variant shape.LINE,\
            declaration shared,variable counts,variable lock,declaration go,function target",
    },
];
