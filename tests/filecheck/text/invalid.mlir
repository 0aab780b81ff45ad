// RUN: atoll opt --split-input-file --verify-diagnostics %s

func.func @late(%x: f32) {
  // expected-error@+1 {{operand #0 is not defined before this use}}
  %0 = arith.addf %1, %x : f32
  // expected-note@+1 {{it is defined here}}
  %1 = arith.addf %x, %x : f32
  return
}

// -----

func.func @on_one_path_only(%p: i1, %x: f32) -> f32 {
  cf.cond_br %p, ^a, ^b
^a:
  %0 = arith.addf %x, %x : f32 // expected-note {{defined here}}
  cf.br ^b
^b:
  return %0 : f32 // expected-error {{operand #0 is not defined}}
}

// -----

func.func @unfinished() {
  "tf.NoOp"() : () -> () // expected-error {{is no terminator}}
}

// -----

func.func @other_result(%x: f32) -> i32 {
  return %x : f32 // expected-error {{has f32 at #0 of its operands, but i32}}
}

// -----

func.func private @twice() // expected-note {{defined here first}}
func.func private @twice() // expected-error {{redefines the symbol @twice}}

// -----

func.func @caller() {
  call @absent() : () -> () // expected-error {{@absent, which is no function}}
  return
}

// -----

func.func private @branch(tensor<3xf32>)
func.func @shapes(%p: tensor<i1>, %x: tensor<2xf32>) {
  // expected-error@below {{tensor<2xf32> at #0 of its operands, but tensor<3xf32> in its arguments of branch #0}}
  "tf.If"(%p, %x) {then_branch = @branch, else_branch = @branch} : (tensor<i1>, tensor<2xf32>) -> ()
  return
}

// -----

func.func @short_body(%p: tensor<i1>) {
  // expected-error-re@below {{has 1 results, but {{[0-9]}} results of the body}}
  %0 = "tf.WhileRegion"(%p) ({
  ^bb0(%a: tensor<i1>):
    "tf.Yield"(%a) : (tensor<i1>) -> ()
  }, {
  ^bb0(%a: tensor<i1>):
    "tf.Yield"() : () -> ()
  }) : (tensor<i1>) -> tensor<i1>
  return
}

// -----

func.func @no_island() {
  tf_executor.graph {
    "tf.NoOp"() : () -> () // expected-error {{wrap it in an island}}
  }
  return
}

// -----

func.func @becomes_a_reference(%x: tensor<f32>) {
  tf_executor.graph {
    // expected-error@+1 {{cannot pass tensor<f32> on as tensor<!tf_type.f32ref>}}
    %0:2 = "tf_executor.Exit"(%x) : (tensor<f32>) -> (tensor<!tf_type.f32ref>, !tf_executor.control)
  }
  return
}

// -----

func.func @no_sink() {
  tf_executor.graph {
    %0:3 = tf_executor.NextIteration.Source : tensor<f32> // expected-error {{exactly one sink}}
  }
  return
}

// -----

module attributes {tf_saved_model.semantics} {
  // expected-error@+1 {{needs 'tf_saved_model.index_path' or 'tf_saved_model.bound_input' on each argument}}
  func.func @serve(%x: tensor<f32>) attributes {tf_saved_model.exported_names = ["serve"]} {
    return
  }
}

// -----

module attributes {tf_saved_model.semantics} {
  "tf_saved_model.asset"() {sym_name = "words", filename = "words.txt"} : () -> ()
  // expected-error@+1 {{binds @words to a tensor<f32>, which must be a tensor<!tf_type.string>}}
  func.func @serve(%x: tensor<f32> {tf_saved_model.bound_input = @words}) attributes {tf_saved_model.exported_names = ["serve"]} {
    return
  }
}

// -----

"my.op"() : () -> () // expected-error {{--allow-unregistered-dialect}}
