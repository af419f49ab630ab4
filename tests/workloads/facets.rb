# Usage: ruby facets.rb SECONDS PART...
# Each part spends about that much CPU time under known callers. It needs facets.so in the current folder.
require "./facets.so"

SECONDS = Float(ARGV.shift)

def cpu_time = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def step(sum) = ((sum * 3) + 1) % 1009

def spin
  sum = turn = 0
  sum = step(sum) while (turn += 1) < 2000 # The hot line.
end

def burn(seconds = SECONDS)
  finish = cpu_time + seconds
  spin while cpu_time < finish
end

def repeat(seconds = SECONDS)
  finish = cpu_time + seconds
  yield while cpu_time < finish
end

# Says "ready", then waits for a line: the profiler attaches in between.
def gate
  $stdout.syswrite("\n")
  $stdin.sysread(1)
end

module Shop
  module Taxed
    def total = super || 0
  end

  module Café
    def self.计算 = burn
  end

  class Cart
    prepend Taxed

    def self.build = new.total

    def total
      # A match gives the method special variables, which take the place of its entry.
      "tea" =~ /e/
      [[1]].each { |row| row.each { Café.计算 } } # The tests look for this line.
    end
  end

  # Its name is not its first variable.
  Item = Class.new do
    @label = "Wrong".freeze
    def price = burn
  end
end

def classes
  Shop::Cart.build
  Shop::Item.new.price
  Class.new { def nameless = burn }.new.nameless
end

def rescues
  raise "on purpose"
rescue RuntimeError
  burn
end

def evals = eval("[1].each { burn }", binding, __FILE__, __LINE__)

def callbacks
  Native.call { Native.call { burn } }
  repeat { Native.read }
end

def beside_thread = burn

def in_thread = burn

def threads
  thread = Thread.new { in_thread }
  beside_thread
  thread.join
end

def in_fiber = burn

class Shelf
  def each = yield(burn)
end

def fibers
  Fiber.new { in_fiber }.resume
  Shelf.new.to_enum.next
end

def worker = burn

def forks = Process.wait(fork { worker })

def descend(depth) = depth.zero? ? burn : descend(depth - 1)

def deep = descend(1500)

def too_deep = descend(3000)

# New code takes the place of freed code, and differs from it in nothing but one name.
def run_new(name, method)
  eval("class #{name}; def #{method} = burn(0.002); end", TOPLEVEL_BINDING, __FILE__, __LINE__)
  Object.send(:remove_const, name).new.send(method)
  GC.start
end

def as_red = [run_new("Red", "run"), run_new("Any", "red")]

def as_tan = [run_new("Tan", "run"), run_new("Any", "tan")]

def churn
  40.times do |round|
    as_red
    as_tan
    GC.compact if (round % 8).zero?
  end
end

def asleep
  Thread.new { Native.call { sleep } }
  Thread.pass until Thread.list.last.stop?
  Shop::Cart.new.instance_eval { gate }
end

ARGV.each { |part| send(part) } # Runs every part.
