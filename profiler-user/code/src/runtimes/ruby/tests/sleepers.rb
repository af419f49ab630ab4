# Prints where libruby is, and each sleeping thread's pointer and backtrace. Then it waits for its input to end.
require "fiddle"
require "json"

PTHREAD_SELF = Fiddle::Function.new(Fiddle::Handle::DEFAULT["pthread_self"], [], Fiddle::TYPE_UINTPTR_T)

class Shelf
  # Each line calls the next, so together they use every part of the line table's index.
  branches = Array.new(120) { |line| "return nest(line + 1) if line == #{line}\n" }
  class_eval("def nest(line)\n#{branches.join}sleep\nend", "a/shelf.rb", 7)

  def self.fill = [1].each { new.nest(0) }
end

# The label of this code is a literal in libruby.
literal = -> { RubyVM::InstructionSequence.compile("sleep").eval }
threads = [-> { Shelf.fill }, -> { sleep }, literal].map do |work|
  Thread.new do
    Thread.current[:pointer] = PTHREAD_SELF.call
    work.call
  end
end
Thread.pass until threads.all? { |thread| thread.stop? && thread.backtrace_locations.first.label == "sleep" }
listed = threads.map do |thread|
  [thread[:pointer], thread.backtrace_locations.map { |place| [place.label, place.lineno] }]
end
library = File.read("/proc/self/maps")[%r{/\S+libruby\S+}]
puts JSON.generate([library, Fiddle::Handle::DEFAULT["ruby_version"], listed])
$stdout.flush
$stdin.read
