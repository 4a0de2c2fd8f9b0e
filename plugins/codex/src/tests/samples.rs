//! A small file in each language. `target` is defined once in each, and used on lines marked `USE`.

pub struct Sample {
    pub path: &'static str,
    pub code: &'static str,
    /// Every definition, as `kind qualified.name`, separated by commas.
    pub definitions: &'static str,
}

pub const SAMPLES: [Sample; 13] = [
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
    Sample {
        path: "a.cc",
        code: r#"// target
namespace geo::flat {
using Id = int;
template <class T>
class API Point : public Base {
 public:
  Point(int a) : x(a) {}
  ~Point();
  const T &get() const;
  bool operator==(Point other) const { return true; }
 private:
  int x = 1;
  enum class Shape { Dot };
  friend void helper();
};
template <class T>
void Point<T>::go() {
  auto local = [] { return target("target"); }; // USE
}
}
int &target(int targets) { return R"(target)"; }
"#,
        definitions: "module geo.flat,type geo.flat.Id,class geo.flat.Point,\
            constructor geo.flat.Point.Point,declaration geo.flat.Point.~Point,\
            declaration geo.flat.Point.get,method geo.flat.Point.operator==,field geo.flat.Point.x,\
            enum geo.flat.Point.Shape,variant geo.flat.Point.Shape.Dot,method geo.flat.Point.go,\
            function target",
    },
    Sample {
        path: "A.cs",
        code: r#"// target
namespace Geo.Flat;
[Serializable]
public class Point<T> : Base {
    const int Low = 1, High = 2;
    public int? X { get; set; }
    event Handler Moved;
    Point() {}
    /// <summary>Calls target.</summary>
    public void Go() {
        var local = target("target"); // USE
        Log($"{target(local)} target"); // USE
        void Helper() {}
    }
    static int? target(string targets) => null;
    delegate void Handler();
    enum Shape { Dot }
}
interface IDraw { void Draw(); }
struct Pair {}
record Line(int A);
"#,
        definitions: "module Geo.Flat,class Geo.Flat.Point,field Geo.Flat.Point.Low,\
            field Geo.Flat.Point.High,field Geo.Flat.Point.X,field Geo.Flat.Point.Moved,\
            constructor Geo.Flat.Point.Point,method Geo.Flat.Point.Go,\
            function Geo.Flat.Point.Go.Helper,method Geo.Flat.Point.target,\
            type Geo.Flat.Point.Handler,enum Geo.Flat.Point.Shape,variant Geo.Flat.Point.Shape.Dot,\
            interface Geo.Flat.IDraw,method Geo.Flat.IDraw.Draw,struct Geo.Flat.Pair,\
            class Geo.Flat.Line",
    },
    Sample {
        path: "a.rb",
        code: r##"# target
module Geo::Flat
  MAX = 1
  class Point < Base
    attr_reader :x
    # Calls target.
    def go
      local = target("target") # USE
      "#{target(local)} target" # USE
    end
    def self.build(a) = new
    def empty?; end
    private def save!; end
    def y=(value); end
    alias run go
  end
end
def target(targets); end
"##,
        definitions: "module Geo.Flat,constant Geo.Flat.MAX,class Geo.Flat.Point,\
            field Geo.Flat.Point.x,method Geo.Flat.Point.go,method Geo.Flat.Point.build,\
            method Geo.Flat.Point.empty?,method Geo.Flat.Point.save!,method Geo.Flat.Point.y=,\
            method Geo.Flat.Point.run,function target",
    },
    Sample {
        path: "a.php",
        code: r#"<p>target</p>
<?php
namespace Geo\Flat;
const MAX = 1;
#[Entity]
class Point extends Base {
    private int $x = 1, $y;
    /** Calls target. */
    public function go() {
        $local = target('target'); // USE
        return <<<TEXT
  target
TEXT;
    }
}
interface Draw { function draw(); }
trait Named {}
enum Shape { case Dot; }
function &target($targets) {}
"#,
        definitions: "module Geo.Flat,constant Geo.Flat.MAX,class Geo.Flat.Point,\
            field Geo.Flat.Point.x,field Geo.Flat.Point.y,method Geo.Flat.Point.go,\
            interface Geo.Flat.Draw,method Geo.Flat.Draw.draw,trait Geo.Flat.Named,\
            enum Geo.Flat.Shape,variant Geo.Flat.Shape.Dot,function Geo.Flat.target",
    },
    Sample {
        path: "a.sh",
        code: r#"#!/usr/bin/env bash
# target
MAX=1
export MIN=0
LANG=C sort
go() {
  local count=$(target "target") # USE
  cat <<END
target
END
}
function log::warn-once { :; }
target() { echo targets; }
"#,
        definitions: "variable MAX,variable MIN,function go,function log::warn-once,function target",
    },
];
