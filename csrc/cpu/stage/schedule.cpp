#include "cpu/stage/schedule.h"

#include <stdexcept>
#include <utility>

namespace zoo::ZOO_ISA {
namespace {

using Site = Schedule::Site;
using Pass = Schedule::Pass;

// Narrower rows would leave a chain's tiles nearly empty. A pass takes a block as one long row.
constexpr int64_t kFewestColumns = 8;

// A rectifier's gradient is the same whether it looks at the result or at the argument.
Program simplified(Program program) {
  for (Instruction& code : program.code) {
    if (code.op != Op::relu_backward && code.op != Op::relu6_backward) continue;
    const Instruction& result = program.code[code.inputs[1]];
    const bool is_own = result.op == (code.op == Op::relu_backward ? Op::relu : Op::relu6);
    // What a load points to may have been overwritten since.
    if (is_own && program.code[result.inputs[0]].op != Op::load) code.inputs[1] = result.inputs[0];
  }
  return program;
}

class Scheduler {
 public:
  Scheduler(Program program, Schedule& schedule)
      : program_(std::move(program)),
        out_(schedule),
        values_(program_.code.size()),
        own_type_(program_.is_integer ? DType::int64 : DType::float32),
        is_wide_(!program_.is_integer && program_.shape.back() >= kFewestColumns) {
    for (int i = 0; i < length(); ++i) {
      for (int input : program_.code[i].inputs) values_[input].last_use = i;
    }
    for (; now_ < length(); ++now_) {
      schedule_instruction(program_.code[now_]);
      release_homes();
    }
    close_chain();
  }

 private:
  struct Value {
    int given = -1;  // The site of a load, a constant or the kernel's values.
    int dense = -1;  // The site of its home.
    int last_use = -1;
    bool is_released = false;
  };

  int length() const { return int(program_.code.size()); }

  void schedule_instruction(const Instruction& code) {
    switch (code.op) {
      case Op::load:
      case Op::receive:
      case Op::constant:
        values_[now_].given = add_site(code);
        return;
      case Op::store:
      case Op::emit:
        return schedule_store(code.inputs[0], add_site(code));
      case Op::sum:
      case Op::moments:
        return schedule_reduction(code);
      default:
        if (values_[now_].last_use < 0) return;
        if (!is_wide_ || !is_linkable(code.op)) return schedule_formula(code);
        if (!fold_deviation(code)) schedule_link(code.op, code.inputs);
    }
  }

  void schedule_formula(const Instruction& code) {
    close_chain();
    int inputs[3];
    for (size_t i = 0; i < 3; ++i) inputs[i] = dense(code.inputs[i < code.inputs.size() ? i : 0]);
    release_homes();
    free_released_homes();
    values_[now_].dense = add_home();
    out_.passes.push_back(
        {Pass::formula, inputs[0], values_[now_].dense, code.op, inputs[1], inputs[2]});
  }

  void schedule_store(int value, int site) {
    const bool follows_formula = chain_.empty() && !out_.passes.empty() &&
                                 out_.passes.back().kind == Pass::formula &&
                                 out_.passes.back().out == values_[value].dense;
    const LinkCode* put = is_wide_ ? link_putting(form_of(out_.sites[site])) : nullptr;
    if (put && !(follows_formula && out_.sites[site].dtype == own_type_)) {
      hold(value);
      return chain_.push_back({put, site});
    }
    if (follows_formula) out_.passes.back().destination = site;
    close_chain();
    out_.passes.push_back({Pass::scatter, dense(value), site});
  }

  void schedule_link(Op op, std::vector<int> inputs) {
    // The factors of a multiply-add go in the order that has links: the more varied first.
    if (op == Op::addcmul && inputs[1] != held_ &&
        (inputs[2] == held_ || (is_whole(inputs[2]) && !is_whole(inputs[1])))) {
      std::swap(inputs[1], inputs[2]);
    }
    const bool takes_second = inputs.size() > 1 && inputs[0] != held_ &&
                              (inputs[1] == held_ || (is_whole(inputs[1]) && !is_whole(inputs[0])));
    hold(inputs[takes_second]);
    inputs.erase(inputs.begin() + takes_second);
    if (values_[held_].last_use > now_) save_held();
    const auto find = [&](Form x, Form y) { return link_applying(op, takes_second, x, y); };
    Link link{};
    if (inputs.size() > 1)
      link.y = operand(inputs[1], [&](Form y) { return find(Form::floats, y); });
    const Form y = form_of(out_.sites[link.y]);
    if (!inputs.empty()) link.x = operand(inputs[0], [&](Form x) { return find(x, y); });
    link.code = find(form_of(out_.sites[link.x]), y);
    chain_.push_back(link);
    held_ = now_;
  }

  void schedule_reduction(const Instruction& code) {
    const int sums = add_reduction(code);
    if (code.inputs.size() == 1) {
      hold(code.inputs[0]);
      return chain_.push_back(
          {code.op == Op::sum ? link_summing() : link_summing_moments(), 0, 0, sums});
    }
    const bool takes_second = code.inputs[1] == held_;
    hold(code.inputs[takes_second]);
    const int x = operand(code.inputs[!takes_second], link_summing_products);
    chain_.push_back({link_summing_products(form_of(out_.sites[x])), x, 0, sums});
  }

  // A covariance, the sum of a * (x - mean), is one link, which leaves `a` in the registers.
  bool fold_deviation(const Instruction& code) {
    if (code.op != Op::sub || values_[now_].last_use != now_ + 1) return false;
    const Instruction& next = program_.code[now_ + 1];
    const int mean = values_[code.inputs[1]].given;
    if (next.op != Op::sum || next.inputs.size() != 2 || next.inputs[0] == now_ || mean < 0 ||
        form_of(out_.sites[mean]) != Form::row) {
      return false;
    }
    hold(next.inputs[0]);
    const int x = operand(code.inputs[0], link_summing_deviations);
    chain_.push_back(
        {link_summing_deviations(form_of(out_.sites[x])), x, mean, add_reduction(next)});
    ++now_;
    return true;
  }

  // Brings a value into the registers.
  void hold(int value) {
    if (held_ == value) return;
    save_held();
    const int x = operand(value, link_taking);
    chain_.push_back({link_taking(form_of(out_.sites[x])), x});
    held_ = value;
  }

  // Gives the value in the registers a home, if it is still needed and is nowhere else.
  void save_held() {
    if (held_ < 0) return;
    Value& value = values_[held_];
    if (value.last_use < now_ || value.given >= 0 || value.dense >= 0) return;
    value.dense = add_home();
    chain_.push_back({link_putting(Form::floats), value.dense});
  }

  void close_chain() {
    if (chain_.empty()) return;
    save_held();
    held_ = -1;
    out_.passes.push_back({Pass::chain, int(out_.links.size())});
    out_.links.insert(out_.links.end(), chain_.begin(), chain_.end());
    out_.links.push_back({link_ending()});
    chain_.clear();
    free_released_homes();
  }

  // The value's site: its own if `find` has a link for that form, or else a home.
  template <class Find>
  int operand(int value, const Find& find) {
    if (value == held_) save_held();
    const int given = values_[value].given;
    return given >= 0 && find(form_of(out_.sites[given])) ? given : dense(value);
  }

  // The value's home. A gather runs before the open chain, which is safe because a program
  // stores to memory only after its last use of what was there.
  int dense(int number) {
    Value& value = values_[number];
    if (value.dense >= 0) return value.dense;
    // What all rows share is gathered once for many blocks, so nothing else may use its home.
    const Site& given = out_.sites[value.given];
    const bool is_kept = given.kind != Site::kernel && given.row_stride == 0;
    value.dense = add_home(is_kept);
    value.is_released = is_kept;
    out_.passes.push_back({Pass::gather, value.given, value.dense});
    return value.dense;
  }

  bool is_whole(int value) const {
    const int given = values_[value].given;
    const Form form = given < 0 ? Form::floats : form_of(out_.sites[given]);
    return form != Form::row && form != Form::column;
  }

  Form form_of(const Site& site) const {
    if (site.kind == Site::home || site.kind == Site::kernel) return Form::floats;
    if (site.dtype == DType::bfloat16 && site.column_stride == 1) return Form::bfloat16s;
    if (site.dtype != DType::float32 || site.column_stride > 1) return Form::other;
    if (site.column_stride < 1) return site.column_stride ? Form::other : Form::column;
    return site.row_stride == 0 && program_.shape.end()[-2] > 1 ? Form::row : Form::floats;
  }

  int add(Site site) {
    out_.sites.push_back(std::move(site));
    return int(out_.sites.size()) - 1;
  }

  int add_site(const Instruction& code) {
    if (code.op == Op::constant) {
      return add({Site::constant, 0, own_type_, 0, 0, {}, code.real, code.integer});
    }
    if (code.argument < 0) return add({Site::kernel, 0, DType::float32, 0, 1});
    const auto rows = code.strides.end() - 2;
    return add(
        {Site::tensor, code.argument, code.dtype, rows[0], rows[1], {code.strides.begin(), rows}});
  }

  int add_reduction(const Instruction& code) {
    const int first_row = out_.partial_rows;
    out_.partial_rows += code.op == Op::sum ? 1 : 4;
    out_.reductions.push_back({code.op, code.argument, first_row, code.strides.back()});
    return add({Site::partials, first_row, DType::float32, 0, 1});
  }

  int add_home(bool must_be_unused = false) {
    int home = out_.homes;
    if (must_be_unused || free_homes_.empty()) {
      ++out_.homes;
    } else {
      home = free_homes_.back();
      free_homes_.pop_back();
    }
    return add({Site::home, home, own_type_, 0, 1});
  }

  // A home that the open chain uses cannot serve a gather, so it is free only once that closes.
  void release_homes() {
    for (Value& value : values_) {
      if (value.dense < 0 || value.is_released || value.last_use > now_) continue;
      value.is_released = true;
      released_homes_.push_back(out_.sites[value.dense].index);
    }
  }

  void free_released_homes() {
    free_homes_.insert(free_homes_.end(), released_homes_.begin(), released_homes_.end());
    released_homes_.clear();
  }

  const Program program_;
  Schedule& out_;
  std::vector<Value> values_;  // One for each instruction.
  const DType own_type_;
  const bool is_wide_;
  int now_ = 0, held_ = -1;
  std::vector<Link> chain_;
  std::vector<int> free_homes_, released_homes_;
};

}  // namespace

Schedule::Schedule(const Program& program) {
  if (program.code.size() > Program::kMaxLength) throw std::logic_error("a program is too long");
  Scheduler(simplified(program), *this);
}

}  // namespace zoo::ZOO_ISA
