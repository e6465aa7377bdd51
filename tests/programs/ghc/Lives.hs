-- For -prof -O0. Main.makeRead makes 1,000 values that are read before the first census,
-- Main.makeUnread 2,000 that never are, and after that census Main.makeLater 500. It waits after
-- each of two censuses. Where GHC has eras, the first two kinds are of era 1 and the last of era 2.
{-# LANGUAGE CPP #-}
module Main where

import Control.Exception (evaluate)
import Control.Monad
import Foreign.StablePtr
import Moment
#if __GLASGOW_HASKELL__ >= 910
import GHC.Profiling.Eras (incrementUserEra)
#endif

data Read' = Read' Int
data Unread = Unread Int
data Later = Later Int

{-# NOINLINE makeRead #-}
makeRead :: Int -> IO Read'
makeRead n = return (Read' n)

{-# NOINLINE makeUnread #-}
makeUnread :: Int -> IO Unread
makeUnread n = return (Unread n)

{-# NOINLINE makeLater #-}
makeLater :: Int -> IO Later
makeLater n = return (Later n)

{-# NOINLINE look #-}
look :: Read' -> IO ()
look (Read' n) = void (evaluate n)

main :: IO ()
main = do
  values <- mapM makeRead [1 .. 1000]
  mapM_ look values
  _ <- mapM makeUnread [1 .. 2000] >>= newStablePtr . (,) values
  censusAndWait
#if __GLASGOW_HASKELL__ >= 910
  _ <- incrementUserEra 1
#endif
  _ <- mapM makeLater [1 .. 500] >>= newStablePtr
  censusAndWait
